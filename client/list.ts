import type { WorkflowExecutionInfo } from '@temporalio/client';
import { isMatch, memoSchema, parseListOptions, type Listed, type ListOptions } from '../contract/list.ts';
import type { Result } from '../contract/result.ts';
import { findLaunch, RUN_TYPES } from './find.ts';
import type { Session } from './session.ts';

const AT_ONCE = 10;

/** The statuses that the workflow of a launch in each state can have. */
const STATUSES: Record<Result['state'], string[]> = {
  preparing: ['Running'],
  running: ['Running'],
  completed: ['Completed'],
  failed: ['Failed'],
  stopped: ['Canceled', 'Terminated', 'TimedOut', 'Completed'],
};

/** The launches of this task queue, by the start of their latest run, the latest first. It needs no search attribute. */
export async function listLaunches(session: Session, given: ListOptions): Promise<Listed[]> {
  const { limit = 50, after, ...filter } = parseListOptions(given);
  const anyOf = (field: string, values: string[]) => `${field} IN (${values.map((it) => `'${it}'`).join(', ')})`;
  // Nothing of the caller's is in the query but a number and a plain word: the rest is compared here.
  const query = [
    anyOf('WorkflowType', RUN_TYPES),
    // Another queue's memos may be under other keys.
    ...(/^[\w./-]+$/.test(session.taskQueue) ? [anyOf('TaskQueue', [session.taskQueue])] : []),
    ...(filter.state ? [anyOf('ExecutionStatus', STATUSES[filter.state])] : []),
    ...(after === undefined ? [] : [`StartTime <= '${new Date(parseInt(after) + 1).toISOString()}'`]),
  ].join(' AND ');

  const listed: Listed[] = [];
  const batch: WorkflowExecutionInfo[] = [];
  const read = async (execution: WorkflowExecutionInfo): Promise<Listed[]> => {
    const view = await findLaunch(session, execution.workflowId);
    const isListed = view?.runId === execution.runId && isMatch(view.result, filter);
    return isListed ? [{ ...view.result, cursor: cursorOf(execution) }] : [];
  };
  const readBatch = async () => listed.push(...(await Promise.all(batch.splice(0).map(read))).flat());

  for await (const execution of latestFirst(session.client.workflow.list({ query }))) {
    if (execution.taskQueue !== session.taskQueue || (after !== undefined && cursorOf(execution) >= after)) continue;
    // The memo spares reading the history of most that do not match.
    const { data: noted } = memoSchema.safeParse(execution.memo?.slipway);
    if (noted && !isMatch(noted, { ...filter, state: undefined })) continue;
    if (batch.push(execution) >= Math.min(AT_ONCE, limit - listed.length)) await readBatch();
    if (listed.length >= limit) break;
  }
  await readBatch();
  return listed.slice(0, limit);
}

function cursorOf({ startTime, runId }: WorkflowExecutionInfo): string {
  return `${startTime.getTime()}-${runId}`;
}

/**
 * Temporal lists those that run first, and the rest by their end, so a launch that ends would move between pages. No
 * run starts after its end, so one that started after the end at hand has no later one still to come.
 */
async function* latestFirst(byEnd: AsyncIterable<WorkflowExecutionInfo>): AsyncGenerator<WorkflowExecutionInfo> {
  const held: WorkflowExecutionInfo[] = [];
  const seen = new Set<string>();
  for await (const execution of byEnd) {
    if (seen.has(execution.runId)) continue;
    seen.add(execution.runId);
    const cursor = cursorOf(execution);
    held.splice(held.findLastIndex((it) => cursorOf(it) > cursor) + 1, 0, execution);
    const { closeTime } = execution;
    const unsure = closeTime ? held.findIndex(({ startTime }) => startTime <= closeTime) : 0;
    yield* held.splice(0, unsure);
  }
  yield* held;
}
