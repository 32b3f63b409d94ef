import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Size } from '../../contract/frames.ts';
import { shellWord } from '../../contract/text.ts';
import { findPrograms } from '../../system/find-program.ts';
import { startPiped } from './piped.ts';
import type { Emit, Program, Running } from './running.ts';

const SYSTEM_PATH = '/usr/bin:/bin';

/** A terminal from util-linux's `script`, for a machine of another kind than the worker's host. */
export function startUnderScript(folder: string, { argv, cwd, env }: Program, size: Size, emit: Emit): Running {
  const [script] = findPrograms('script', `${SYSTEM_PATH}:${env.PATH ?? ''}`);
  if (script === undefined) throw new Error('a terminal on this machine needs `script`, from util-linux');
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
