import { WorkflowNotFoundError, type WorkflowExecutionDescription } from '@temporalio/client';
import { isRefusal, launchNotFound } from '../contract/failure.ts';
import { idSchema } from '../contract/request.ts';
import { readRun, type RunView } from './progress.ts';
import type { Session } from './session.ts';

export const RUN_TYPES = ['launch', 'resume'];

/** The run that is the launch's present: its latest, not counting those that were refused. */
export async function findLaunch(session: Session, id: string, types = RUN_TYPES, butRunId?: string) {
  let refused: RunView | undefined;
  for await (const { type, runId, status } of executions(session, id)) {
    if (type === 'remove' && status.name === 'COMPLETED') break;
    if (!types.includes(type) || runId === butRunId) continue;
    const view = await readRun(session, { id, runId });
    if (!isRefusal(view.result.failure?.code)) return view;
    if (type === 'launch') refused ??= view;
  }
  return refused;
}

export async function requireLaunch(session: Session, id: string): Promise<RunView> {
  const view = await findLaunch(session, id);
  if (!view) throw launchNotFound(id);
  return view;
}

export async function latestExecution({ client }: Session, id: string) {
  try {
    return await client.workflow.getHandle(id).describe();
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return undefined;
    throw error;
  }
}

/** Newest first. Temporal's list lags a moment behind, so the latest run is asked for by itself. */
async function* executions(session: Session, id: string): AsyncGenerator<WorkflowExecutionDescription> {
  // A valid id needs no escaping in a query.
  const latest = idSchema.safeParse(id).success ? await latestExecution(session, id) : undefined;
  if (!latest) return;
  yield latest;
  const earlier = [];
  for await (const execution of session.client.workflow.list({ query: `WorkflowId = '${id}'` })) {
    if (execution.runId !== latest.runId) earlier.push(execution);
  }
  for (const { runId } of earlier.sort((a, b) => b.startTime.getTime() - a.startTime.getTime())) {
    yield await session.client.workflow.getHandle(id, runId).describe();
  }
}
