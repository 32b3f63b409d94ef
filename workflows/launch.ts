import { workflowInfo } from '@temporalio/workflow';
import type { Result } from '../contract/result.ts';
import type { RunInput } from '../contract/steps.ts';
import { withoutLongRequest } from './long-request.ts';
import { beginRun, type Run } from './run.ts';

/** Starts an agent on an exact commit. The argument is the launch request, and the workflow id is the launch id. */
export function launch(request: unknown): Promise<Result> {
  // The SDK sets this memo, and never starts an id twice. Any other Temporal client might.
  return runLaunch({ kind: 'launch', request, mayBeRepeat: workflowInfo().memo?.slipway === undefined });
}

/** Runs a finished launch again, in its workspace. The argument holds the fields that are to change. */
export function resume(changes?: unknown, hostId?: string): Promise<Result> {
  return runLaunch({ kind: 'resume', request: changes, hostId, mayBeRepeat: true });
}

function runLaunch(runInput: RunInput): Promise<Result> {
  // A failed step is never retried. A step whose worker died is reattached instead: see dispatch.ts.
  const run = beginRun(withoutLongRequest(runInput), { retry: { maximumAttempts: 1 } });
  return Promise.race([runSteps(run), run.endIfHostForgotten()]);
}

async function runSteps(run: Run): Promise<Result> {
  try {
    await run.pickHost();
    const provision = await run.provision();
    if (provision.existing) return await run.endAs(provision.existing);
    const { plan } = provision;

    if (plan.checkout) {
      await run.step('clone');
      await run.step('fetchRef');
      await run.step('verifyHead');
      await run.supersedeOlder();
    }
    const hasMoved = plan.sync && (await run.syncWork());
    if (hasMoved) await run.step('verifyHead');
    if (plan.publish) await run.step('preparePublish');
    if (plan.companions) await run.step('fetchCompanions');
    if (plan.setup) {
      await run.step('runSetup');
      if (plan.checkout || hasMoved) await run.step('verifyHead');
    }
    for (let isDone = false; !isDone;) {
      await run.startAgent();
      const { isChecked } = await run.awaitAgent();
      if (run.hasMessage()) continue;
      isDone = (!isChecked || (await run.passesCheck())) && !run.hasMessage();
    }
    await run.snapshot();
    if (plan.publish) await run.step('publish');
    return await run.complete();
  } catch (error) {
    return await run.failLaunch(error);
  }
}
