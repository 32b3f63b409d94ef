import { spawn, type ChildProcess } from 'node:child_process';
import { closeSync, openSync } from 'node:fs';
import { join } from 'node:path';
import { MARK_DESCRIPTOR } from '../system/process-table.ts';
import type { ProcessSpec } from './protocol.ts';

/** The marker file. Every child inherits it as an open descriptor, by which the run's processes can be found later. */
export function markerFile(folder: string): string {
  return join(folder, 'mark');
}

/**
 * Starts a process as the leader of a new process group. `standardStreams` are its stdin, stdout and stderr, which this
 * function then closes.
 */
export function spawnLeader(
  folder: string,
  { argv: [program = '', ...args], cwd, env }: Pick<ProcessSpec, 'argv' | 'cwd' | 'env'>,
  standardStreams: (number | 'ignore')[],
): ChildProcess {
  const unused = Array<'ignore'>(MARK_DESCRIPTOR - 3).fill('ignore');
  const stdio = [...standardStreams, ...unused, openSync(markerFile(folder), 'a')];
  try {
    return spawn(program, args, { cwd, env, detached: true, stdio });
  } finally {
    for (const descriptor of stdio) if (descriptor !== 'ignore') closeSync(descriptor);
  }
}
