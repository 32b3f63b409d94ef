import { usesEmbeddedStack } from '../../client/target.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import type { Failure } from '../../contract/result.ts';
import { lastLines } from '../../contract/text.ts';
import { readText } from '../../system/files.ts';
import type { Environment, Home } from '../../system/home.ts';
import { withFileLock } from '../../system/lock.ts';
import { builtFile } from '../../system/package.ts';
import { ifRunning, readServerState, readWorkerState, type WorkerState } from '../../system/services.ts';
import { startDaemon, stopDaemon } from './daemon.ts';
import { ensureServer, stopServer } from './server.ts';

interface StartOptions {
  restart?: boolean;
  notify: (notice: string) => void;
}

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
  return withFileLock(home.lock('stack'), async () => {
    if (restart) await stopWorkerAndServer(home);
    const previousServer = await readServerState(home);
    const server = await ensureServer(home, env, notify);
    if (server.port !== previousServer?.port) await stopWorker(home);
    return { server, worker: (await embeddedWorker(home)) ?? (await startWorker(home, env)) };
  });
}

/** Stops the embedded worker and server. Returns whether either was running. */
export function stopStack(home: Home): Promise<boolean> {
  return withFileLock(home.lock('stack'), () => stopWorkerAndServer(home));
}

async function stopWorkerAndServer(home: Home): Promise<boolean> {
  return [await stopWorker(home), await stopServer(home)].includes(true);
}

async function embeddedWorker(home: Home): Promise<WorkerState | undefined> {
  const worker = ifRunning(await readWorkerState(home));
  return worker?.isEmbedded ? worker : undefined;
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
  const { failure } = await new Promise<{ failure?: Failure }>((resolve) => {
    child.on('message', resolve).on('disconnect', () => {
      resolve({});
    });
  });
  if (child.connected) child.disconnect();
  if (failure) throw LaunchFailure.from(failure);
  const worker = await embeddedWorker(home);
  if (worker) return worker;
  throw new LaunchFailure('WORKER_FAILED', 'The embedded worker exited during startup.', {
    hint: `Its log is ${home.workerLog}.`,
    output: lastLines((await readText(home.workerLog)) ?? ''),
  });
}
