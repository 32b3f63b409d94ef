import type { WorkflowExecutionInfo } from '@temporalio/client';
import { matchesFilter, memoSchema, parseListOptions, type Listed, type ListOptions } from '../contract/list.ts';
import type { Result } from '../contract/result.ts';
import { findLaunch, RUN_TYPES } from './find.ts';
import type { Session } from './session.ts';
import { IS_OPEN } from './workflow-status.ts';

const MAX_CONCURRENT_READS = 10;

/** For each launch state, the query for the statuses that the launch's workflow can have. */
const STATUS_QUERIES: Record<Result['state'], string> = {
  preparing: IS_OPEN,
  running: IS_OPEN,
  completed: "ExecutionStatus = 'Completed'",
  failed: "ExecutionStatus = 'Failed'",
  stopped: "ExecutionStatus IN ('Canceled', 'Terminated', 'TimedOut', 'Completed')",
};

/**
 * Lists this task queue's launches by the start time of their latest run, newest first. It needs no custom search
 * attributes.
 */
export async function listLaunches(session: Session, uncheckedOptions: ListOptions): Promise<Listed[]> {
  const { limit = 50, after, ...filter } = parseListOptions(uncheckedOptions);
  const anyOf = (field: string, values: string[]) => `${field} IN (${values.map((it) => `'${it}'`).join(', ')})`;
  // To avoid escaping, the only caller input in the query is a timestamp and a task queue name of safe characters. The
  // other filters are applied below.
  const query = [
    anyOf('WorkflowType', RUN_TYPES),
    // Filter by task queue on the server, because another queue's memos may be encrypted with other keys.
    ...(/^[\w./-]+$/.test(session.taskQueue) ? [anyOf('TaskQueue', [session.taskQueue])] : []),
    ...(filter.state ? [STATUS_QUERIES[filter.state]] : []),
    ...(after === undefined ? [] : [`StartTime <= '${new Date(parseInt(after) + 1).toISOString()}'`]),
  ].join(' AND ');

  const listed: Listed[] = [];
  const batch: WorkflowExecutionInfo[] = [];
  const read = async (execution: WorkflowExecutionInfo): Promise<Listed[]> => {
    const view = await findLaunch(session, execution.workflowId);
    const isListed = view?.runId === execution.runId && matchesFilter(view.result, filter);
    return isListed ? [{ ...view.result, cursor: cursorOf(execution) }] : [];
  };
  const readBatch = async () => listed.push(...(await Promise.all(batch.splice(0).map(read))).flat());

  for await (const execution of sortByStartTime(session.client.workflow.list({ query }))) {
    if (execution.taskQueue !== session.taskQueue || (after !== undefined && cursorOf(execution) >= after)) continue;
    // Checking the memo first avoids reading the history of most launches that do not match.
    const { data: memo } = memoSchema.safeParse(execution.memo?.slipway);
    if (memo && !matchesFilter(memo, { ...filter, state: undefined })) continue;
    if (batch.push(execution) >= Math.min(MAX_CONCURRENT_READS, limit - listed.length)) await readBatch();
    if (listed.length >= limit) break;
  }
  await readBatch();
  return listed.slice(0, limit);
}

function cursorOf({ startTime, runId }: WorkflowExecutionInfo): string {
  return `${startTime.getTime()}-${runId}`;
}

/**
 * Reorders executions by start time, newest first, without reading the whole list.
 *
 * Temporal lists running executions first and the others by close time, so a launch would move between pages when it
 * ends. An execution starts before it closes, so everything still to come started before the current close time. Any
 * buffered execution that started after that time can therefore be yielded.
 */
async function* sortByStartTime(
  byCloseTime: AsyncIterable<WorkflowExecutionInfo>,
): AsyncGenerator<WorkflowExecutionInfo> {
  const buffer: WorkflowExecutionInfo[] = [];
  const seen = new Set<string>();
  for await (const execution of byCloseTime) {
    if (seen.has(execution.runId)) continue;
    seen.add(execution.runId);
    const cursor = cursorOf(execution);
    buffer.splice(buffer.findLastIndex((it) => cursorOf(it) > cursor) + 1, 0, execution);
    const { closeTime } = execution;
    const readyCount = closeTime ? buffer.findIndex(({ startTime }) => startTime <= closeTime) : 0;
    yield* buffer.splice(0, readyCount);
  }
  yield* buffer;
}
