import { existsSync, readFileSync, statSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { identify, liveProcesses } from '../../system/process-table.ts';

/** Waits until `check` gives something truthy, and returns that. */
export async function until<T>(check: () => T | Promise<T>, limitMs = 100_000): Promise<NonNullable<T>> {
  const deadline = Date.now() + limitMs;
  for (let pauseMs = 10; ; pauseMs = Math.min(pauseMs * 1.5, 200)) {
    const value = await check();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${check.toString()}`);
    await sleep(pauseMs);
  }
}

export function linesOf(path: string): string[] {
  return existsSync(path) ? readFileSync(path, 'utf8').split('\n').filter(Boolean) : [];
}

/** The process id that a script has written to a file, as this process knows it. */
export async function pidIn(path: string): Promise<number> {
  const pid = Number(await until(() => linesOf(path)[0]));
  return statSync(path).uid === process.getuid?.() ? pid : pidOutsideSandbox(pid, path);
}

/** A sandbox has process ids of its own. Returns -1 if the process has ended. */
function pidOutsideSandbox(pid: number, path: string): number {
  const isMatch = ({ pid: candidate }: { pid: number }) => {
    try {
      const isThatPid = new RegExp(`^NSpid:\\s+\\d+\\s+${pid}$`, 'm').test(
        readFileSync(`/proc/${candidate}/status`, 'utf8'),
      );
      return isThatPid && existsSync(`/proc/${candidate}/root${path}`);
    } catch {
      return false;
    }
  };
  const matches = liveProcesses().filter(isMatch);
  return matches.sort((one, other) => other.started - one.started)[0]?.pid ?? -1;
}

export function isRunning(pid: number): boolean {
  return identify(pid) !== undefined;
}

/** Shell code that waits for a file to exist. */
export function awaitFile(path: string): string {
  return `until [ -e '${path}' ]; do sleep 0.05; done`;
}

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}
