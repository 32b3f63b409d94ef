import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { open, rename } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ifPresent, makeFolder } from '../../system/files.ts';
import type { Environment } from '../../system/home.ts';
import { isAlive, type ProcessIdentity } from '../../system/process-table.ts';

const GRACE_MS = 10_000;

/** Starts a process that outlives this one, with its output in `log`. The log of the one before is kept beside it. */
export async function startDaemon(
  argv: [string, ...string[]],
  env: Environment,
  log: string,
  hasChannel = false,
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
      stdio: ['ignore', file.fd, file.fd, hasChannel ? 'ipc' : 'ignore'],
    });
    await once(child, 'spawn');
    child.unref();
    return child;
  } finally {
    await file.close();
  }
}

/** Ends one process and waits until it has gone. Its children are left alone: some of them are agents. */
export async function stopDaemon(daemon: ProcessIdentity): Promise<void> {
  const killAt = Date.now() + GRACE_MS;
  for (let isFirst = true; isAlive(daemon); isFirst = false) {
    try {
      if (isFirst || Date.now() > killAt) process.kill(daemon.pid, isFirst ? 'SIGTERM' : 'SIGKILL');
    } catch (error) {
      if (isAlive(daemon)) throw error;
    }
    await sleep(20);
  }
}
