// Workflows of a user's own orchestrator, for tests of `slipway/workflows`.
import { CancellationScope, isCancellation } from '@temporalio/workflow';
import * as slipway from 'slipway/workflows';

/** Calls one function of `slipway/workflows`, and returns its result or its failure. A handle is waited for. */
export async function call(name: string, ...args: unknown[]) {
  try {
    const value = await slipway[name](...args);
    return value.firstExecutionRunId ? await slipway.resultOf(value, args.at(-1)) : value;
  } catch (error) {
    return { rejected: slipway.failureOf(error)?.code ?? error.name };
  }
}

export async function resumeAndCatch(id: string, changes: object, options: object) {
  return (await slipway.startResume(id, changes, options)).result().catch(slipway.failedLaunch);
}

export function withTimeout(request: slipway.LaunchRequest, options: object) {
  return CancellationScope.withTimeout(1000, () => slipway.runLaunch(request, options)).catch((error) =>
    isCancellation(error) ? 'timed out' : String(error),
  );
}

/** The way to run a launch with the first release. */
export async function startAndCatch(request: slipway.LaunchRequest, options: object) {
  return (await slipway.startLaunch(request, options)).result().catch(slipway.failedLaunch);
}
