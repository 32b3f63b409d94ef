import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Size } from '../../contract/frames.ts';
import { shellWord } from '../../contract/text.ts';
import { findPrograms } from '../../system/find-program.ts';
import { startPiped } from './piped.ts';
import type { Emit, Program, Running } from './running-command.ts';

const SYSTEM_PATH = '/usr/bin:/bin';

/** The path of the `script` program, or undefined if it is not installed. */
export function findScript(env: Program['env']): string | undefined {
  return findPrograms('script', `${SYSTEM_PATH}:${env.PATH ?? ''}`)[0];
}

/** Starts a command in a terminal that util-linux's `script` provides, for a machine on which node-pty does not load. */
export function startUnderScript(
  script: string,
  folder: string,
  { argv, cwd, env }: Program,
  size: Size,
  emit: Emit,
): Running {
  const name = join(folder, `${randomUUID()}.tty`);
  const sizing = ({ columns, rows }: Size) => ['cols', String(columns), 'rows', String(rows)];
  const command = [
    `(PATH=${SYSTEM_PATH}; stty ${sizing(size).join(' ')}; tty >${shellWord(name)})`,
    env.SHELL === undefined ? 'unset SHELL' : `SHELL=${shellWord(env.SHELL)}`,
    'exec "$@"',
  ].join('; ');
  const line = `set -- ${argv.map(shellWord).join(' ')}; ${command}`;
  const running = startPiped(
    folder,
    { argv: [script, '-qefc', line, '/dev/null'], cwd, env: { ...env, SHELL: '/bin/sh' } },
    (_, bytes) => {
      emit('stdout', bytes);
    },
  );

  let waiting: NodeJS.Timeout | undefined;
  function resize(to: Size): void {
    clearTimeout(waiting);
    const device = existsSync(name) ? readFileSync(name, 'utf8').trim() : '';
    if (device === '') waiting = setTimeout(resize, 20, to);
    else execFile('stty', ['-F', device, ...sizing(to)], { env: { PATH: SYSTEM_PATH } }, () => undefined);
  }
  const exited = running.exited.finally(() => {
    clearTimeout(waiting);
    rmSync(name, { force: true });
  });
  return { ...running, resize, exited, endInput: () => void running.write(Buffer.from('\x04')) };
}
