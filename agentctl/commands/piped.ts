import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import type { CommandExit } from '../../contract/frames.ts';
import { makeFifos, openInput, openPipe } from '../fifo.ts';
import { spawnLeader } from '../spawn.ts';
import type { Emit, Program, Running } from './running-command.ts';

const STREAMS = ['stdout', 'stderr'] as const;

/** Starts a command on three pipes. It is over when it exits, whatever it leaves in the background. */
export function startPiped(folder: string, spec: Program, emit: Emit): Running {
  const stem = join(folder, randomUUID());
  makeFifos(['stdin', ...STREAMS].map((stream) => `${stem}.${stream}`));
  const input = openInput(`${stem}.stdin`);
  const pipes = STREAMS.map((stream) =>
    openPipe(`${stem}.${stream}`, (bytes) => {
      emit(stream, bytes);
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
    hold(isHeld) {
      for (const { socket } of pipes) socket[isHeld ? 'pause' : 'resume']();
    },
    exited: exited.finally(input.close),
  };
}
