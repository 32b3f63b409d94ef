import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Size } from '../../contract/frames.ts';
import { shellWord } from '../../contract/text.ts';
import { findPrograms } from '../../system/find-program.ts';
import { startPiped } from './piped.ts';
import type { OnOutput, Program, RunningCommand } from './running-command.ts';

const SYSTEM_PATH = '/usr/bin:/bin';

/** The path of the `script` program, or undefined if it is not installed. */
export function findScript(env: Program['env']): string | undefined {
  return findPrograms('script', `${SYSTEM_PATH}:${env.PATH ?? ''}`)[0];
}

/**
 * Starts a command in a terminal that util-linux's `script` provides, for a machine on which node-pty does not load.
 */
export function startUnderScript(
  script: string,
  folder: string,
  { argv, cwd, env }: Program,
  size: Size,
  onOutput: OnOutput,
): RunningCommand {
  const ttyNameFile = join(folder, `${randomUUID()}.tty`);
  const sttyArguments = ({ columns, rows }: Size) => ['cols', String(columns), 'rows', String(rows)];
  const command = [
    `(PATH=${SYSTEM_PATH}; stty ${sttyArguments(size).join(' ')}; tty >${shellWord(ttyNameFile)})`,
    env.SHELL === undefined ? 'unset SHELL' : `SHELL=${shellWord(env.SHELL)}`,
    'exec "$@"',
  ].join('; ');
  const line = `set -- ${argv.map(shellWord).join(' ')}; ${command}`;
  const running = startPiped(
    folder,
    { argv: [script, '-qefc', line, '/dev/null'], cwd, env: { ...env, SHELL: '/bin/sh' } },
    (_, bytes) => {
      onOutput('stdout', bytes);
    },
  );

  let retryTimer: NodeJS.Timeout | undefined;
  function resize(to: Size): void {
    clearTimeout(retryTimer);
    const device = existsSync(ttyNameFile) ? readFileSync(ttyNameFile, 'utf8').trim() : '';
    if (device === '') retryTimer = setTimeout(resize, 20, to);
    else execFile('stty', ['-F', device, ...sttyArguments(to)], { env: { PATH: SYSTEM_PATH } }, () => undefined);
  }
  const exited = running.exited.finally(() => {
    clearTimeout(retryTimer);
    rmSync(ttyNameFile, { force: true });
  });
  return { ...running, resize, exited, endInput: () => void running.write(Buffer.from('\x04')) };
}
