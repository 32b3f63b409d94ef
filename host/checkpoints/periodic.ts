import { setTimeout as sleep } from 'node:timers/promises';
import type { Config } from '../../contract/config.ts';
import { milliseconds } from '../../contract/duration.ts';
import { messageOf, toFailure } from '../../contract/failure.ts';
import { withDeadline } from '../../system/promises.ts';
import { saveConversation } from '../agents/conversation.ts';
import { openTurn } from '../agents/turn.ts';
import type { RunContext } from '../context/run-context.ts';
import type { TokenSources } from '../credentials/sources.ts';
import { machineSecrets } from '../delivery/record-work.ts';
import { GitFailure } from '../git/failure.ts';
import { checkpointOf } from '../records/record.ts';
import type { Log } from '../runtime/log.ts';
import type { Metrics } from '../runtime/metrics.ts';
import { createReport } from '../runtime/report.ts';
import type { SharedStorage } from '../storage/shared-storage.ts';
import { skipWhileIdle } from './idle.ts';
import { takeCheckpoint, type TakeDependencies } from './take.ts';

export interface CheckpointDependencies extends TakeDependencies {
  config: Config;
  metrics: Pick<Metrics, 'checkpointEnded'>;
  tokens: Pick<TokenSources, 'addMaskedToken'>;
  log: Log;
  storage: Pick<SharedStorage, 'request'> | undefined;
}

/** Longer waits overflow a timer. */
const MAX_WAIT_MS = 24 * 3600 * 1000;

/**
 * Saves the agent's work and its conversation every `timing.checkpoint`, until its turn has ended. A checkpoint that
 * fails does not fail the run: the first failure becomes a warning.
 */
export async function takeCheckpoints(dependencies: CheckpointDependencies, run: RunContext, turnEnded: AbortSignal) {
  const { config, metrics, log, storage } = dependencies;
  const intervalMs = Math.min(milliseconds(config.timing.checkpoint), MAX_WAIT_MS);
  // The snapshot store has the launch's head by now, so its history can be uploaded before there is any work.
  storage?.request(run.state.id);
  if (intervalMs === 0) return;
  const signal = AbortSignal.any([run.signal, turnEnded]);
  const deadline = {
    ms: milliseconds(config.timing.snapshot),
    reason: new Error(`It took longer than timing.snapshot, ${config.timing.snapshot}.`),
  };
  const idle = skipWhileIdle(run);
  // The first checkpoint meets any lasting error again, and reports it.
  await idle.mark().catch(() => undefined);
  let hasWarned = false;
  for (let dueAt = lastSavedAt(run) + intervalMs; ;) {
    await sleep(Math.max(0, dueAt - Date.now()), undefined, { signal }).catch(() => undefined);
    if (signal.aborted) return;
    const startedAt = Date.now();
    try {
      const hasChanged = await withDeadline(signal, deadline, (limited) => saveOnce(dependencies, run, idle, limited));
      metrics.checkpointEnded(hasChanged ? 'saved' : 'unchanged', Date.now() - startedAt);
    } catch (error) {
      if (turnEnded.aborted || run.signal.aborted) return;
      metrics.checkpointEnded('failed', Date.now() - startedAt);
      log('warn', `A checkpoint failed: ${messageOf(error)}`, { launch: run.state.id });
      // If the machine is gone, the run's failure says so.
      if (!hasWarned && toFailure(error).code !== 'PROCESS_LOST')
        run.report.warn(`A checkpoint failed: ${messageOf(error)}`);
      hasWarned = true;
    }
    storage?.request(run.state.id);
    // A checkpoint that is slower than the interval must not keep the machine busy all the time.
    dueAt = Math.max(startedAt + intervalMs, Date.now() + intervalMs / 2);
  }
}

/** Neither a new turn nor a restart of the worker postpones the next checkpoint. */
function lastSavedAt({ state: { record, runRecord } }: RunContext): number {
  const firstTurn = Object.values(runRecord.steps).find(({ name }) => name === 'startAgent');
  return Math.max(firstTurn?.startedAt ?? 0, checkpointOf(record)?.snapshot.checkpoint?.takenAt ?? 0);
}

async function saveOnce(
  dependencies: CheckpointDependencies,
  context: RunContext,
  idle: ReturnType<typeof skipWhileIdle>,
  signal: AbortSignal,
) {
  // What the gate would refuse is reported for the run's snapshot, and not for each checkpoint.
  const run = context.reopen({ signal, report: createReport(), defaultErrorCode: 'SNAPSHOT_FAILED' });
  const { supervisor } = openTurn(run);
  const { session, tokens } = await supervisor.inspect();
  const ofSetup = supervisor.folder === run.supervisor.folder ? [] : (await run.supervisor.inspect()).tokens;
  // An earlier worker may have issued these.
  for (const token of [...tokens, ...ofSetup]) dependencies.tokens.addMaskedToken(token);
  if (session !== undefined) {
    await saveConversation(dependencies, run, session, [...dependencies.secrets(), ...(await machineSecrets(run))]);
    const [warning] = run.report.values.warnings ?? [];
    if (warning !== undefined) dependencies.log('warn', warning, { launch: run.state.id });
  }
  // Git fails if the agent shortens or deletes a file just while it is read.
  return idle.takeUnlessIdle(signal, () =>
    takeCheckpoint(dependencies, run).catch((error: unknown) => {
      if (error instanceof GitFailure) return takeCheckpoint(dependencies, run);
      throw error;
    }),
  );
}
