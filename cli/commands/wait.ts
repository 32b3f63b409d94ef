import type { WaitOptions } from '../../client/index.ts';
import { withSlipway, type Context } from '../context/context.ts';
import { forEachLaunch } from '../context/for-each-launch.ts';
import { watchPending } from '../follow/pending.ts';
import { describeResult, paintFor } from '../io/format.ts';
import { exitStatus } from '../io/output.ts';

const NEEDS_INPUT_STATUS = 4;

export default function wait(context: Context, ids: string[], { any }: WaitOptions): Promise<void> {
  if (any) return waitForAny(context, ids);
  return forEachLaunch(context, ids, {
    act: (launch) => launch.result().finally(watchPending(launch, context.output, 3000)),
    describe: describeResult,
    exitStatus,
  });
}

async function waitForAny(context: Context, ids: string[]): Promise<void> {
  for (const result of await withSlipway(context, (slipway) => slipway.wait(ids, { any: true }))) {
    context.output.report(result, describeResult(result, paintFor(process.stdout)));
    process.exitCode = result.question ? NEEDS_INPUT_STATUS : exitStatus(result);
  }
}
