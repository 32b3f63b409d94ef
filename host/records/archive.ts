// The record is read and written at every step, so it must not grow much with each resume. An earlier run moves to a
// file of its own, and the record keeps only what later runs need of it.
import { join } from 'node:path';
import { isPrompted } from '../../contract/agent.ts';
import { shorten } from '../../contract/text.ts';
import { readText, writeDurably } from '../../system/files.ts';
import type { Home } from '../../system/home.ts';
import type { LaunchRecord, RunRecord } from './record.ts';
import { requireRun } from './run-state.ts';
import type { RecordStore } from './store.ts';

/** How much of an earlier run's prompt is repeated to an agent that has lost its conversation. */
export const MAX_EARLIER_TASK_CHARACTERS = 12_000;

/** Archives every run but the last, whose request and result the next run and a repeated launch start from. */
export async function archiveRuns(
  { home, records }: { home: Home; records: Pick<RecordStore, 'update'> },
  { id, runs }: LaunchRecord,
): Promise<void> {
  const lastPrompted = runs.findLast(({ request }) => isPrompted(request.agent));
  const earlier = runs.slice(0, -1).filter((run) => run.end && !run.isArchived && run !== lastPrompted);
  if (earlier.length === 0) return;
  for (const run of earlier) await writeDurably(archivePath(home, id, run.id), JSON.stringify(run));
  await records.update(id, (record) => {
    for (const run of earlier) dropBulk(requireRun(record, run.id), run === runs[0]);
  });
}

/** A run with all that the record had of it. */
export async function readWholeRun(home: Home, id: string, run: RunRecord): Promise<RunRecord> {
  const text = run.isArchived ? await readText(archivePath(home, id, run.id)) : undefined;
  return text === undefined ? run : (JSON.parse(text) as RunRecord);
}

/** The first request stays whole, because a repeated launch is compared with it. */
function dropBulk(run: RunRecord, isFirst: boolean): void {
  run.isArchived = true;
  delete run.saved;
  delete run.turns;
  delete run.message;
  delete run.publication;
  delete run.requiredFiles;
  if (run.end) {
    const { id, state, head, agent, spend, failure } = run.end.result;
    const result = {
      ...{ id, state, head, spend, labels: {}, warnings: [], steps: [] },
      agent: agent && { session: agent.session, usage: agent.usage, costUsd: agent.costUsd },
      failure: failure && { code: failure.code, message: '' },
    };
    run.end = { at: run.end.at, found: {}, result };
  }
  for (const { outcome } of Object.values(run.steps)) if (outcome) outcome.found = {};
  if (isFirst) return;
  const { name, command, acp, prompt } = run.request.agent;
  const agent = { name, command, acp, prompt: prompt && shorten(prompt, MAX_EARLIER_TASK_CHARACTERS) };
  run.request = { repo: run.request.repo, agent };
}

function archivePath(home: Home, id: string, runId: string): string {
  return join(home.earlierRuns(id), `${runId}.json`);
}
