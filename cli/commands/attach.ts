import { withSlipway, type Context } from '../context/context.ts';
import { attachTo } from '../io/terminal.ts';

export default async function attach(context: Context, id: string): Promise<void> {
  await withSlipway(context, (slipway) => attachTo(slipway.get(id), context.output));
}
