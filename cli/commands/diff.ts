import { withSlipway, type Context } from '../context/context.ts';

export default function diff(context: Context, id: string, { stat }: { stat?: boolean }): Promise<void> {
  const { output } = context;
  return withSlipway(context, async (slipway) => {
    const launch = slipway.get(id);
    if (output.isJson) output.report({ id, diff: await launch.diff({ stat }) });
    else for await (const bytes of launch.diffBytes({ stat })) await output.relay(bytes, 'stdout');
  });
}
