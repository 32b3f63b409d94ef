import { commandLine } from '../../contract/command-line.ts';
import { invalidRequest } from '../../contract/failure.ts';
import { withSlipway, type Context } from '../context/context.ts';
import { parsePairs } from '../request/values.ts';
import { connectStdio } from '../io/terminal.ts';

export default async function exec(context: Context, id: string, flags: { env?: string[] }): Promise<void> {
  const { command } = context;
  if (command.length === 0)
    throw invalidRequest('command', 'is missing.', `Give it after \`--\`: ${commandLine('exec', id, '-- git status')}`);
  const env = parsePairs('env', flags.env);
  await withSlipway(context, async (slipway) => connectStdio(await slipway.get(id).spawn({ command, env }), false));
}
