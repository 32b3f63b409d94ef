import { spawn, type ChildProcess } from 'node:child_process';
import { closeSync, openSync } from 'node:fs';
import { join } from 'node:path';
import { MARK_DESCRIPTOR } from '../system/process-table.ts';
import type { ProcessSpec } from './protocol.ts';

/** A file that every child inherits open. */
export function markFile(folder: string): string {
  return join(folder, 'mark');
}

/** Starts a process as the leader of a group of its own, and closes the three descriptors that it was given. */
export function spawnLeader(
  folder: string,
  { argv: [program = '', ...args], cwd, env }: Pick<ProcessSpec, 'argv' | 'cwd' | 'env'>,
  standard: (number | 'ignore')[],
): ChildProcess {
  const unused = Array<'ignore'>(MARK_DESCRIPTOR - 3).fill('ignore');
  const stdio = [...standard, ...unused, openSync(markFile(folder), 'a')];
  try {
    return spawn(program, args, { cwd, env, detached: true, stdio });
  } finally {
    for (const descriptor of stdio) if (descriptor !== 'ignore') closeSync(descriptor);
  }
}
