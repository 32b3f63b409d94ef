import { withSlipway, type Context } from '../context/context.ts';
import { follow } from '../follow/follow.ts';
import { readResumeChanges } from '../request/read-request.ts';
import type { RequestFlags } from '../request/flags.ts';

export default async function resume(context: Context, id: string, flags: RequestFlags): Promise<void> {
  const changes = await readResumeChanges(context, flags);
  await withSlipway(context, (slipway) => follow(context, () => slipway.get(id).startResume(changes), 'ended'));
}
