import { execFile } from 'node:child_process';
import { LaunchFailure } from '../contract/failure.ts';
import type { Failure } from '../contract/result.ts';
import type { Environment, Home } from '../system/home.ts';
import { builtFile } from '../system/package.ts';
import { ifRunning, readServerState, readWorkerState } from '../system/services.ts';

/** Starts the embedded stack by running `slipway up`, unless the stack is already running. */
export async function ensureStack(env: Environment, home: Home, notify: (notice: string) => void): Promise<void> {
  if (await isStackUp(home)) return;
  const started = ifRunning(await readServerState(home)) ? 'worker' : 'Temporal server and worker';

  const upOutput = await new Promise<string>((resolve, reject) => {
    execFile(process.execPath, [builtFile('#cli'), 'up', '--json'], { env }, (error, stdout) => {
      if (error && stdout === '') reject(new LaunchFailure('WORKER_FAILED', `slipway up failed: ${error.message}`));
      else resolve(stdout);
    });
  });
  const { ui, failure } = JSON.parse(upOutput) as { ui?: string; failure?: Failure };
  if (failure) throw LaunchFailure.from(failure);
  notify(`Started the embedded ${started} (UI: ${ui ?? ''}). \`slipway down\` stops the stack.`);
}

export async function isStackUp(home: Home): Promise<boolean> {
  const worker = ifRunning(await readWorkerState(home));
  return Boolean(ifRunning(await readServerState(home))?.isReady && worker?.isEmbedded);
}
