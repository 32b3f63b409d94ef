import type { Failure } from './result.ts';

/** The size of a terminal. */
export interface Size {
  /** The width, in characters. */
  columns: number;
  /** The height, in lines. */
  rows: number;
}

export const DEFAULT_SIZE: Size = { columns: 80, rows: 24 };

/** How a command ended: with either an exit code or a signal. */
export type CommandExit =
  | {
      /** The command's exit code. */
      exitCode: number;
      /** Absent, because the command exited by itself. */
      signal?: never;
    }
  | {
      /** The name of the signal that killed the command, such as `SIGTERM`. */
      signal: string;
      /** Absent, because a signal killed the command. */
      exitCode?: never;
    };

/** A frame that a caller sends to a command or a terminal, as one line of JSON. Bytes are encoded in base64. */
export type Input = { stdin: string } | { end: true } | { size: Size };

/**
 * A frame that the caller receives. `taken` acknowledges each `stdin` frame once the command can accept more input. The
 * last frame is `exit` or `failure`.
 */
export type Reply =
  | { opened: true }
  | { taken: true }
  | { stdout: string }
  | { stderr: string }
  | { exit: CommandExit }
  | { failure: Failure };
