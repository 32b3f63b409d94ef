// Runs the real workflows and activities in this process, behind the part of Temporal's client that the SDK calls.
// Arguments, results and failures are converted to payloads and back, as they are by a server.
import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { asyncLocalStorage as activityContext, type Context } from '@temporalio/activity';
import {
  WorkflowExecutionAlreadyStartedError,
  WorkflowNotFoundError,
  WorkflowUpdateFailedError,
  type Client,
} from '@temporalio/client';
import {
  ActivityFailure,
  arrayFromPayloads,
  CancelledFailure,
  ChildWorkflowFailure,
  defaultDataConverter,
  ensureTemporalFailure,
  toPayloads,
} from '@temporalio/common';
import { WORKER_SHUTDOWN } from '../../../contract/steps.ts';
import * as workflows from '../../../workflows/index.ts';
import { isCancellation, workflowContext, type WorkflowContext } from './workflow-api.ts';

interface InProcessWorker {
  identity: string;
  activities: Record<string, (...args: never[]) => Promise<unknown>>;
}

interface StartOptions {
  workflowId: string;
  args: unknown[];
  memo?: Record<string, unknown>;
  workflowIdReusePolicy?: string;
}

interface Execution {
  workflowId: string;
  runId: string;
  type: string;
  startTime: Date;
  status: { name: 'RUNNING' | 'COMPLETED' | 'FAILED' | 'CANCELLED' };
  events: object[];
  changes: EventEmitter;
  cancellation: AbortController;
  updates: WorkflowContext['updates'];
  /** The last heartbeat of the activity that is running. */
  heartbeat?: unknown;
}

const { payloadConverter, failureConverter } = defaultDataConverter;
const encode = (...values: unknown[]) => ({ payloads: toPayloads(payloadConverter, ...values) });
const copy = (...values: unknown[]) => arrayFromPayloads(payloadConverter, encode(...values).payloads);
const encodeFailure = (error: unknown) =>
  failureConverter.errorToFailure(ensureTemporalFailure(error), payloadConverter);

function record({ events, changes }: Execution, event: object): number {
  const eventId = events.push({ eventId: events.length + 1, ...event });
  changes.emit('event');
  return eventId;
}

export function createInProcessClient(taskQueue: string, worker: InProcessWorker): Client {
  const executions: Execution[] = [];

  function find(id: string, runId?: string): Execution {
    const found = executions.findLast((it) => it.workflowId === id && it.runId === (runId ?? it.runId));
    if (!found) throw new WorkflowNotFoundError('workflow not found', id, runId);
    return found;
  }

  const activityRunner =
    (execution: Execution): WorkflowContext['runActivity'] =>
    async (name, args, options, signal) => {
      signal.throwIfAborted();
      const scheduledEventId = record(execution, {
        activityTaskScheduledEventAttributes: { activityType: { name }, input: encode(...args) },
      });
      const { workflowId, runId } = execution;
      execution.heartbeat = undefined;
      const context = {
        info: { workflowExecution: { workflowId, runId }, taskQueue: options.taskQueue ?? taskQueue },
        heartbeat: (details: unknown) => (execution.heartbeat = details),
        cancellationSignal: signal,
        cancellationDetails: { cancelRequested: true },
      } as unknown as Context;
      try {
        const activity = worker.activities[name];
        const result = await activityContext.run(context, () => activity(...(copy(...args) as never[])));
        record(execution, { activityTaskCompletedEventAttributes: { scheduledEventId, result: encode(result) } });
        return copy(result)[0];
      } catch (error) {
        // No next worker will come, and the workflow would schedule the step again without end.
        if (error.type === WORKER_SHUTDOWN) await new Promise(() => undefined);
        const failure = encodeFailure(error);
        if (!signal.aborted) record(execution, { activityTaskFailedEventAttributes: { scheduledEventId, failure } });
        const cause = signal.aborted ? signal.reason : failureConverter.failureToError(failure, payloadConverter);
        throw new ActivityFailure('Activity task failed', name, undefined, undefined, undefined, cause);
      }
    };

  function start(type: string, { workflowId, args, memo, workflowIdReusePolicy }: StartOptions) {
    const earlier = executions.findLast((it) => it.workflowId === workflowId);
    if (earlier && (earlier.status.name === 'RUNNING' || workflowIdReusePolicy === 'REJECT_DUPLICATE'))
      throw new WorkflowExecutionAlreadyStartedError('Workflow execution already started', workflowId, type);
    const runId = randomUUID();
    const execution: Execution = {
      ...{ workflowId, runId, type, startTime: new Date(), status: { name: 'RUNNING' } },
      updates: new Map(),
      ...{ events: [], changes: new EventEmitter().setMaxListeners(0), cancellation: new AbortController() },
    };
    executions.push(execution);
    record(execution, { workflowExecutionStartedEventAttributes: { input: encode(...args) } });
    record(execution, { workflowTaskStartedEventAttributes: {} });

    const context: WorkflowContext = {
      info: { workflowId, runId, taskQueue, memo },
      signal: execution.cancellation.signal,
      changes: execution.changes,
      updates: execution.updates,
      runActivity: activityRunner(execution),
      runChild: (childType, options) =>
        start(childType, options).result.catch((cause) => {
          throw new ChildWorkflowFailure('default', { workflowId: options.workflowId }, childType, undefined, cause);
        }),
    };
    const close = (name: Execution['status']['name'], event: object) => {
      execution.status = { name };
      record(execution, event);
    };
    const result: Promise<unknown> = workflowContext.run(context, () => workflows[type](...copy(...args)));
    result.then(
      (value) => close('COMPLETED', { workflowExecutionCompletedEventAttributes: { result: encode(value) } }),
      (error) =>
        isCancellation(error)
          ? close('CANCELLED', { workflowExecutionCanceledEventAttributes: {} })
          : close('FAILED', { workflowExecutionFailedEventAttributes: { failure: encodeFailure(error) } }),
    );
    return { firstExecutionRunId: runId, result };
  }

  function update(execution: Execution, name: string, args: unknown[] = []) {
    const { workflowId, runId, status, updates } = execution;
    // The SDK then follows the history.
    if (name === 'started') throw new Error('The in-process site has no update that waits.');
    if (status.name !== 'RUNNING') throw new WorkflowNotFoundError('workflow has completed', workflowId, runId);
    const [input] = copy(...args);
    try {
      updates.get(name)?.validator?.(input);
    } catch (error) {
      throw new WorkflowUpdateFailedError('Update failed', error);
    }
    const acceptedRequest = { input: { name, args: encode(input) } };
    record(execution, { workflowExecutionUpdateAcceptedEventAttributes: { acceptedRequest } });
    return updates.get(name)?.handler(input);
  }

  /** A page token holds the number of events that the caller has read. */
  async function getWorkflowExecutionHistory({ execution: ref, waitNewEvent, historyEventFilterType, nextPageToken }) {
    const execution = find(ref.workflowId, ref.runId);
    const [from = 0] = nextPageToken ?? [];
    const isOpen = () => waitNewEvent && execution.status.name === 'RUNNING';
    while (isOpen() && (historyEventFilterType || execution.events.length === from))
      await once(execution.changes, 'event');
    const { events } = execution;
    return { history: { events: events.slice(from) }, nextPageToken: isOpen() ? [events.length] : [] };
  }

  return {
    options: { namespace: 'default', loadedDataConverter: defaultDataConverter },
    withAbortSignal: (_: AbortSignal, call: () => unknown) => call(),
    workflowService: {
      getWorkflowExecutionHistory,
      describeTaskQueue: async () => ({ pollers: [{ identity: worker.identity }] }),
    },
    workflow: {
      start: async (type: string, options: StartOptions) => start(type, options),
      getHandle: (id: string, runId?: string) => ({
        async describe() {
          const execution = find(id, runId);
          return {
            ...execution,
            taskQueue,
            raw: { pendingActivities: [{ heartbeatDetails: encode(execution.heartbeat) }] },
          };
        },
        async cancel() {
          const execution = find(id, runId);
          if (execution.status.name === 'RUNNING')
            record(execution, { workflowExecutionCancelRequestedEventAttributes: {} });
          execution.cancellation.abort(new CancelledFailure('Workflow cancelled'));
        },
        executeUpdate: async (name: string, options?: { args: unknown[] }) =>
          update(find(id, runId), name, options?.args),
      }),
      list({ query }: { query: string }) {
        const [, types] = /^WorkflowType IN \((.*?)\) AND ExecutionStatus NOT IN/.exec(query) ?? [];
        if (types)
          return executions.filter(({ type, status }) => types.includes(`'${type}'`) && status.name === 'RUNNING');
        const [, id] = /^WorkflowId = '(.*)'$/.exec(query) ?? [];
        if (id === undefined)
          throw new Error('The in-process site lists only by id, or what is open. Run the test with useSite.');
        return executions.filter(({ workflowId }) => workflowId === id);
      },
    },
  } as unknown as Client;
}
