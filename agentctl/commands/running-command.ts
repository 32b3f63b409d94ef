import type { CommandExit, Size } from '../../contract/frames.ts';
import type { ProcessSpec } from '../protocol.ts';

export type Program = Pick<ProcessSpec, 'argv' | 'cwd' | 'env'>;

export type Emit = (stream: 'stdout' | 'stderr', bytes: Buffer) => void;

/** A process whose input and output are someone's, on pipes or on a terminal. */
export interface Running {
  pid: number;
  /** Settles once the process has room for more. */
  write(bytes: Buffer): Promise<void>;
  endInput(): void;
  resize(size: Size): void;
  /** Holds its output back, or lets it flow again. */
  hold(isHeld: boolean): void;
  /** Settles after the last of its output. */
  exited: Promise<CommandExit>;
}
