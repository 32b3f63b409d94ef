import type { Context } from '../context/context.ts';
import { forEachLaunch } from '../context/for-each-launch.ts';
import { watchPending } from '../follow/pending.ts';
import { describeResult } from '../io/format.ts';
import { exitStatus } from '../io/output.ts';

export default function wait(context: Context, ids: string[]): Promise<void> {
  return forEachLaunch(context, ids, {
    act: (launch) => launch.result().finally(watchPending(launch, context.output, 3000)),
    describe: describeResult,
    exitStatus,
  });
}
