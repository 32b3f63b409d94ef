import type { WorkflowExecutionInfo } from '@temporalio/client';
import { milliseconds } from '../contract/duration.ts';
import { matchesFilter, memoSchema, parseListOptions, type Listed, type ListOptions } from '../contract/list.ts';
import type { Result } from '../contract/result.ts';
import { hasEnded } from '../contract/steps.ts';
import { withActivity } from './activity.ts';
import { findLaunch, RUN_TYPES } from './find.ts';
import type { RunView } from './progress.ts';
import { conditionsFor, orWithoutAttribute } from './search-attribute.ts';
import type { Session } from './session.ts';
import { IS_OPEN, describeExecution } from './workflow-status.ts';

export const DEFAULT_LIST_LIMIT = 50;

/** The ended runs of the previous page, by run id. A caller that lists again passes it, so their histories are read once. */
export type EndedLaunches = Map<string, RunView>;

const MAX_CONCURRENT_READS = 10;

/** For each launch state, the query for the statuses that the launch's workflow can have. */
const STATUS_QUERIES: Record<Result['state'], string> = {
  preparing: IS_OPEN,
  running: IS_OPEN,
  completed: "ExecutionStatus = 'Completed'",
  failed: "ExecutionStatus = 'Failed'",
  stopped: "ExecutionStatus IN ('Canceled', 'Terminated', 'TimedOut', 'Completed')",
};

/** Lists this task queue's launches by the start time of their latest run, newest first. */
export function listLaunches(session: Session, options: ListOptions, ended?: EndedLaunches): Promise<Listed[]> {
  return orWithoutAttribute(session, () => readPage(session, options, ended));
}

async function readPage(session: Session, uncheckedOptions: ListOptions, ended?: EndedLaunches): Promise<Listed[]> {
  const { limit = DEFAULT_LIST_LIMIT, after, since, ...filter } = parseListOptions(uncheckedOptions);
  const anyOf = (field: string, values: string[]) => `${field} IN (${values.map((it) => `'${it}'`).join(', ')})`;
  // To avoid escaping, the only caller input in the query is timestamps, hashes, and a task queue name of safe characters.
  const query = [
    anyOf('WorkflowType', RUN_TYPES),
    // Filter by task queue on the server, because another queue's memos may be encrypted with other keys.
    ...(/^[\w./-]+$/.test(session.taskQueue) ? [anyOf('TaskQueue', [session.taskQueue])] : []),
    ...(filter.state ? [STATUS_QUERIES[filter.state]] : []),
    ...(after === undefined ? [] : [`StartTime <= '${new Date(parseInt(after) + 1).toISOString()}'`]),
    ...(since === undefined
      ? []
      : [`StartTime >= '${new Date(Math.max(0, Date.now() - milliseconds(since))).toISOString()}'`]),
    ...conditionsFor(session, filter),
  ].join(' AND ');

  const listed: Listed[] = [];
  const batch: WorkflowExecutionInfo[] = [];
  const read = async (execution: WorkflowExecutionInfo): Promise<Listed[]> => {
    const known = ended?.get(execution.runId);
    const isLatest = known && (await describeExecution(session, execution.workflowId))?.runId === execution.runId;
    const view = isLatest ? known : await findLaunch(session, execution.workflowId);
    if (view?.runId !== execution.runId || !matchesFilter(view.result, filter)) return [];
    if (hasEnded(view.result)) ended?.set(view.runId, view);
    return [{ ...view.result, cursor: cursorOf(execution) }];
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
  const page = listed.slice(0, limit);
  for (const runId of ended?.keys() ?? []) if (!page.some(({ cursor }) => cursor.endsWith(runId))) ended?.delete(runId);
  return Promise.all(page.map((launch) => withActivity(session, launch)));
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
