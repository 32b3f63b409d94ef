import { setTimeout as sleep } from 'node:timers/promises';
import { commandLine } from '../contract/command-line.ts';
import { LaunchFailure } from '../contract/failure.ts';
import { quoted } from '../contract/text.ts';
import { ifRunning, readWorkerState } from '../system/services.ts';
import { eventPages, type RunRef } from './history.ts';
import { listPollers } from './hosts.ts';
import { whilePolling, type Pending } from './pending.ts';
import type { Session } from './session.ts';

const WORKER_WAIT_MS = 3000;
/** On a busy machine, an embedded worker that is known to be alive may take this long to begin polling. */
const EMBEDDED_WORKER_WAIT_MS = 30_000;
const FIRST_TASK_WAIT_MS = 15_000;

export const WORKER_HINT = 'Start one with `slipway worker`, against the same server, namespace and task queue.';

/**
 * Rejects with `NO_WORKER` if no worker polls the task queue. Call it before waiting for something that needs a worker.
 */
export async function requireWorker(session: Session): Promise<void> {
  const startedAt = Date.now();
  while ((await listPollers(session.client, session.taskQueue)).length === 0) {
    const limitMs = (await hasEmbeddedWorker(session)) ? EMBEDDED_WORKER_WAIT_MS : WORKER_WAIT_MS;
    if (Date.now() - startedAt > limitMs) throw noWorker(session, 'Nothing was started.');
    await sleep(50);
  }
}

async function hasEmbeddedWorker({ home, taskQueue, hasTemporalAddress }: Session): Promise<boolean> {
  const worker = ifRunning(await readWorkerState(home));
  return !hasTemporalAddress && worker?.isEmbedded === true && worker.taskQueue === taskQueue;
}

function noWorker({ taskQueue }: Session, consequence: string): LaunchFailure {
  return new LaunchFailure('NO_WORKER', `No worker is polling the task queue ${quoted(taskQueue)}. ${consequence}`, {
    hint: WORKER_HINT,
  });
}

/**
 * Rejects with `NO_WORKER` if no worker picks up the run's first workflow task. `requireWorker` is not enough, because
 * Temporal keeps listing a killed worker for a while.
 */
export async function requirePickedUp(session: Session, run: RunRef): Promise<void> {
  const hasNoWorker = ({ unattendedMs }: Pending) => unattendedMs >= FIRST_TASK_WAIT_MS;
  const isPickedUp = await whilePolling(session, run, hasNoWorker, async (signal) => {
    for await (const events of eventPages(session, run, true, signal)) {
      if (events.some((event) => event.workflowTaskStartedEventAttributes)) break;
    }
    return true;
  });
  if (!isPickedUp)
    throw noWorker(
      session,
      `${run.id} is queued, and continues when a worker is back. To cancel it, run \`${commandLine('stop', run.id)}\`.`,
    );
}
