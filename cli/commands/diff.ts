import type { DiffOptions } from '../../client/index.ts';
import { withSlipway, type Context } from '../context/context.ts';
import { describeWarning } from '../io/format.ts';

export default function diff(context: Context, id: string, { stat, agentOnly }: DiffOptions): Promise<void> {
  const { output } = context;
  const warnings: string[] = [];
  const onWarning = (warning: string) => {
    warnings.push(warning);
    output.note(describeWarning(warning, output.paint));
  };
  return withSlipway(context, async (slipway) => {
    const launch = slipway.get(id);
    const options = { stat, agentOnly, onWarning };
    if (output.isJson) output.report({ id, diff: await launch.diff(options), warnings });
    else for await (const bytes of launch.diffBytes(options)) await output.relay(bytes, 'stdout');
  });
}
