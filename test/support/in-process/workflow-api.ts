// Takes the place of @temporalio/workflow, so that the real code of workflows/ runs as ordinary async functions.
// It has activities, cancellation, updates and child workflows. It has no timers, signals or queries.
import { AsyncLocalStorage } from 'node:async_hooks';
import { once, type EventEmitter } from 'node:events';
import { setImmediate } from 'node:timers/promises';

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
  /** Emits `event` after anything that may have changed the workflow's state. */
  changes: EventEmitter;
  updates: Map<unknown, { handler: (input: unknown) => unknown; validator?: (input: unknown) => void }>;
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

const ignore = () => undefined;
export { ignore as defineQuery, ignore as defineSignal, ignore as setCurrentDetails };
export const defineUpdate = (name: string) => name;
export const setHandler = (name: unknown, handler: (input: unknown) => unknown, options = {}) =>
  void current().updates.set(name, { handler, ...options });
export const patched = () => true;
// Only the updates whose handlers return at once are called.
export const allHandlersFinished = () => true;

export async function condition(isMet: () => boolean): Promise<void> {
  const { changes, signal } = current();
  while (!isMet()) {
    await once(changes, 'event', { signal }).catch(() => signal.throwIfAborted());
    // The workflow's own code reacts to the event first.
    await setImmediate();
  }
}

export { unsupported as continueAsNew, unsupported as getExternalWorkflowHandle, unsupported as startChild };
