import type { Result } from '../contract/result.ts';
import { findLaunch, RUN_TYPES } from './find.ts';
import type { Session } from './session.ts';

export interface ListOptions {
  /** The most launches to return. Default: 50. */
  limit?: number;
}

const AT_ONCE = 10;

/** The launches of this task queue: those that still run, and then the rest, the latest first. */
export async function listLaunches(session: Session, { limit = 50 }: ListOptions): Promise<Result[]> {
  const query = `WorkflowType IN (${RUN_TYPES.map((type) => `'${type}'`).join(', ')})`;
  const seen = new Set<string>();
  const results: Result[] = [];
  const batch: string[] = [];
  const readBatch = async () => {
    const found = await Promise.all(batch.splice(0).map((id) => findLaunch(session, id)));
    results.push(...found.flatMap((view) => view?.result ?? []));
  };
  for await (const { workflowId, taskQueue } of session.client.workflow.list({ query })) {
    if (taskQueue !== session.taskQueue || seen.has(workflowId)) continue;
    seen.add(workflowId);
    if (batch.push(workflowId) >= Math.min(AT_ONCE, limit - results.length)) await readBatch();
    if (results.length >= limit) break;
  }
  await readBatch();
  return results.slice(0, limit);
}
