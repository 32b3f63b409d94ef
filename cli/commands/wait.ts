import type { Context } from '../context.ts';
import { forEach } from '../each.ts';
import { watchPending } from '../follow/pending.ts';
import { describeResult } from '../format.ts';
import { exitStatus } from '../output.ts';

export default function wait(context: Context, ids: string[]): Promise<void> {
  return forEach(context, ids, {
    act: (launch) => launch.result().finally(watchPending(launch, context.output, 3000)),
    describe: describeResult,
    exitStatus,
  });
}
