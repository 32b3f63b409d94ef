import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { open, rename } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ifPresent, makeFolder } from '../../system/files.ts';
import type { Environment } from '../../system/home.ts';
import { isAlive, type ProcessIdentity } from '../../system/process-table.ts';

const SIGKILL_AFTER_MS = 10_000;

/** Starts a detached process that writes its output to the file `log`. The previous log is kept as `<log>.1`. */
export async function startDaemon(
  argv: [string, ...string[]],
  env: Environment,
  log: string,
  withIpc = false,
): Promise<ChildProcess> {
  await makeFolder(dirname(log));
  await ifPresent(rename(log, `${log}.1`));
  const file = await open(log, 'w', 0o600);
  try {
    const [program, ...args] = argv;
    const child = spawn(program, args, {
      cwd: '/',
      env,
      detached: true,
      stdio: ['ignore', file.fd, file.fd, withIpc ? 'ipc' : 'ignore'],
    });
    await once(child, 'spawn');
    child.unref();
    return child;
  } finally {
    await file.close();
  }
}

/** Stops one process and waits until it has exited. Its children keep running, because some of them are agents. */
export async function stopDaemon(daemon: ProcessIdentity): Promise<void> {
  const killAt = Date.now() + SIGKILL_AFTER_MS;
  for (let isFirst = true; isAlive(daemon); isFirst = false) {
    try {
      if (isFirst || Date.now() > killAt) process.kill(daemon.pid, isFirst ? 'SIGTERM' : 'SIGKILL');
    } catch (error) {
      if (isAlive(daemon)) throw error;
    }
    await sleep(20);
  }
}
