// Takes the place of @temporalio/workflow, so that the real code of workflows/ runs as ordinary async functions.
// It has activities, cancellation and child workflows. It has no timers, signals, queries or updates.
import { AsyncLocalStorage } from 'node:async_hooks';

export {
  ActivityCancellationType,
  ActivityFailure,
  ApplicationFailure,
  ChildWorkflowFailure,
  isCancellation,
  ParentClosePolicy,
  rootCause,
  TimeoutFailure,
} from '@temporalio/workflow';

/** What the running workflow can ask of its server. */
export interface WorkflowContext {
  info: { workflowId: string; runId: string; taskQueue: string; memo?: Record<string, unknown> };
  /** Aborts when the workflow is cancelled. */
  signal: AbortSignal;
  runActivity(name: string, args: unknown[], options: { taskQueue?: string }, signal: AbortSignal): Promise<unknown>;
  runChild(type: string, options: { workflowId: string; args: unknown[] }): Promise<unknown>;
}

export const workflowContext = new AsyncLocalStorage<WorkflowContext>();
const current = () => workflowContext.getStore() as WorkflowContext;

export const workflowInfo = () => current().info;

export const scheduleActivity = (name: string, args: unknown[], options: { taskQueue?: string }) =>
  current().runActivity(name, args, options, current().signal);

export const executeChild = ({ name }: { name: string }, options: { workflowId: string; args: unknown[] }) =>
  current().runChild(name, options);

const unsupported = (): never => {
  throw new Error('The in-process site does not have this part of Temporal. Run the test with useSite.');
};

export const CancellationScope = {
  current: () => ({ cancel: unsupported, consideredCancelled: current().signal.aborted }),
  nonCancellable: <T>(work: () => Promise<T>) =>
    workflowContext.run({ ...current(), signal: new AbortController().signal }, work),
};

// Handlers are accepted and never called, so a workflow never has to wait for one.
const ignore = () => undefined;
export { ignore as defineQuery, ignore as defineSignal, ignore as defineUpdate };
export { ignore as setCurrentDetails, ignore as setHandler };
export const patched = () => true;
export const allHandlersFinished = () => true;
export const condition = async (isMet: () => boolean) => isMet() || unsupported();

export { unsupported as continueAsNew, unsupported as getExternalWorkflowHandle, unsupported as startChild };
