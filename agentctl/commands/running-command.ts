import type { CommandExit, Size } from '../../contract/frames.ts';
import type { ProcessSpec } from '../protocol.ts';

export type Program = Pick<ProcessSpec, 'argv' | 'cwd' | 'env'>;

export type OnOutput = (stream: 'stdout' | 'stderr', bytes: Buffer) => void;

/** A process whose input and output are connected to a caller, through pipes or a terminal. */
export interface RunningCommand {
  pid: number;
  /** Settles once the process can accept more input. */
  write(bytes: Buffer): Promise<void>;
  endInput(): void;
  resize(size: Size): void;
  /** Pauses or resumes reading the process's output. */
  setPaused(isPaused: boolean): void;
  /** Settles when the process has exited and all its output has been emitted. */
  exited: Promise<CommandExit>;
}
