import { withSlipway, type Context } from '../context/context.ts';
import { parsePairs } from '../request/values.ts';
import { connectStdio, terminalSize } from '../io/terminal.ts';

export default async function shell(context: Context, id: string, flags: { env?: string[] }): Promise<void> {
  const command = context.command.length > 0 ? context.command : undefined;
  const env = { TERM: context.env.TERM || 'xterm', ...parsePairs('env', flags.env) };
  await withSlipway(context, async (slipway) =>
    connectStdio(await slipway.get(id).shell({ command, env, size: terminalSize() }), true),
  );
}
