import { withSlipway, type Context } from '../context/context.ts';

export default async function history(context: Context, id: string): Promise<void> {
  const json = await withSlipway(context, (slipway) => slipway.get(id).history());
  await context.output.relay(`${json}\n`, 'stdout');
}
