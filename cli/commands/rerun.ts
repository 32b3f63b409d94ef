import { withSlipway, type Context } from '../context/context.ts';
import { follow } from '../follow/follow.ts';
import { readChanges } from '../request/read-request.ts';
import type { RequestFlags } from '../request/flags.ts';

export default async function rerun(context: Context, id: string, flags: RequestFlags): Promise<void> {
  const overrides = await readChanges(context, flags);
  await withSlipway(context, (slipway) => follow(context, () => slipway.get(id).rerun(overrides), 'ended'));
}
