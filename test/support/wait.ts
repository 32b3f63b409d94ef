import { existsSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { identify } from '../../system/process-table.ts';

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

/** The process id that a script has written to a file. */
export async function pidIn(path: string): Promise<number> {
  return Number(await until(() => linesOf(path)[0]));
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
