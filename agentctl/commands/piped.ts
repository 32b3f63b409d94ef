import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import type { CommandExit } from '../../contract/frames.ts';
import { makeFifos, openInput, openPipe } from '../fifo.ts';
import { spawnLeader } from '../spawn.ts';
import type { OnOutput, Program, RunningCommand } from './running-command.ts';

const STREAMS = ['stdout', 'stderr'] as const;

/**
 * Starts a command with stdin, stdout and stderr on named pipes. It counts as ended when it exits, even if it leaves
 * background processes running.
 */
export function startPiped(folder: string, spec: Program, onOutput: OnOutput): RunningCommand {
  const pathPrefix = join(folder, randomUUID());
  makeFifos(['stdin', ...STREAMS].map((stream) => `${pathPrefix}.${stream}`));
  const input = openInput(`${pathPrefix}.stdin`);
  const pipes = STREAMS.map((stream) =>
    openPipe(`${pathPrefix}.${stream}`, (bytes) => {
      onOutput(stream, bytes);
    }),
  );
  const child = spawnLeader(folder, spec, [input.reader, ...pipes.map(({ writer }) => writer)]);
  const exited = new Promise<CommandExit>((resolve, reject) => {
    child.on('error', reject).on('exit', (exitCode, signal) => {
      for (const pipe of pipes) pipe.drain();
      resolve(signal === null ? { exitCode: exitCode ?? 1 } : { signal });
    });
  });
  return {
    pid: child.pid ?? 0,
    write: input.write,
    endInput: input.end,
    resize: () => undefined,
    setPaused(isPaused) {
      for (const { socket } of pipes) socket[isPaused ? 'pause' : 'resume']();
    },
    exited: exited.finally(input.close),
  };
}
