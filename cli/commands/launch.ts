import { withSlipway, type Context } from '../context/context.ts';
import { follow } from '../follow/follow.ts';
import { readRequest } from '../request/read-request.ts';
import type { RequestFlags } from '../request/flags.ts';

export default async function launch(context: Context, flags: RequestFlags): Promise<void> {
  const request = await readRequest(context, flags);
  await withSlipway(context, (slipway) =>
    follow(context, () => slipway.start(request, { needsWorker: true }), 'running'),
  );
}
