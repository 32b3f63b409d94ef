import { setTimeout as sleep } from 'node:timers/promises';
import { usesEmbeddedStack } from '../../client/target.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import type { Failure } from '../../contract/result.ts';
import { lastLines } from '../../contract/text.ts';
import { readText } from '../../system/files.ts';
import type { Environment, Home } from '../../system/home.ts';
import { readLock } from '../../system/lock.ts';
import { builtFile } from '../../system/package.ts';
import { ifRunning, readServerState, readWorkerState, type WorkerState } from '../../system/services.ts';
import { loadConfig } from '../../worker/config.ts';
import { startDaemon, stopDaemon } from './daemon.ts';
import { withStackLock, type Notify } from './lock.ts';
import { ensureServer, stopServer } from './server.ts';

interface StartOptions {
  restart?: boolean;
  notify: Notify;
}

const WORKER_START_TIMEOUT_MS = 120_000;
/** A running worker writes a damaged state file again well within this time. */
const STATE_WAIT_MS = 10_000;

/** Starts the embedded server and worker, if they are not running. A file lock serializes concurrent calls. */
export async function startStack(home: Home, env: Environment, { restart, notify }: StartOptions) {
  if (!usesEmbeddedStack(env)) {
    throw new LaunchFailure(
      'INVALID_REQUEST',
      'A Temporal address is set, so no command would use the embedded stack.',
      {
        hint: 'Unset TEMPORAL_ADDRESS and TEMPORAL_PROFILE, or run `slipway worker` against that server.',
      },
    );
  }
  return withStackLock(home, 'stack', notify, async () => {
    // A mistake in the configuration must not take down a worker that is running.
    if (restart) await loadConfig(home).then(() => stopWorkerAndServer(home, notify));
    const previousServer = await readServerState(home);
    const server = await ensureServer(home, env, notify);
    if (server.port !== previousServer?.port) await stopWorker(home);
    return { server, worker: (await embeddedWorker(home)) ?? (await startWorker(home, env)) };
  });
}

/** Stops the embedded worker and server. Returns whether either was running. */
export function stopStack(home: Home, notify: Notify): Promise<boolean> {
  return withStackLock(home, 'stack', notify, () => stopWorkerAndServer(home, notify));
}

async function stopWorkerAndServer(home: Home, notify: Notify): Promise<boolean> {
  return [await stopWorker(home), await stopServer(home, notify)].includes(true);
}

async function embeddedWorker(home: Home): Promise<WorkerState | undefined> {
  const deadline = Date.now() + STATE_WAIT_MS;
  for (;;) {
    const worker = ifRunning(await readWorkerState(home));
    if (worker) return worker.isEmbedded ? worker : undefined;
    if (!(await readLock(home.lock('worker'))).holder || Date.now() > deadline) return undefined;
    await sleep(50);
  }
}

async function stopWorker(home: Home): Promise<boolean> {
  const worker = await embeddedWorker(home);
  if (worker) await stopDaemon(worker.process);
  return worker !== undefined;
}

async function startWorker(home: Home, env: Environment): Promise<WorkerState> {
  const child = await startDaemon(
    [process.execPath, builtFile('#cli'), 'worker'],
    { ...env, SLIPWAY_HOME: home.root },
    home.workerLog,
    true,
  );
  const timer = setTimeout(() => child.kill('SIGKILL'), WORKER_START_TIMEOUT_MS);
  const { failure } = await new Promise<{ failure?: Failure }>((resolve) => {
    child.on('message', resolve).on('disconnect', () => {
      resolve({});
    });
  });
  clearTimeout(timer);
  if (child.connected) child.disconnect();
  if (failure) throw LaunchFailure.from(failure);
  const worker = await embeddedWorker(home);
  if (worker) return worker;
  throw new LaunchFailure('WORKER_FAILED', 'The embedded worker exited during startup, or took too long to start.', {
    hint: `Its log is ${home.workerLog}.`,
    output: lastLines((await readText(home.workerLog)) ?? ''),
  });
}
