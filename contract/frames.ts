import type { Failure } from './result.ts';

export interface Size {
  columns: number;
  rows: number;
}

export const DEFAULT_SIZE: Size = { columns: 80, rows: 24 };

/** How a command ended. */
export type CommandExit = { exitCode: number; signal?: never } | { signal: string; exitCode?: never };

/** What a caller sends to a command or a terminal, each as a line of JSON. Bytes are in base64. */
export type Input = { stdin: string } | { end: true } | { size: Size };

/** What comes back. `taken` answers each `stdin`, once the command has room for more. `exit` or `failure` is the last. */
export type Reply =
  | { opened: true }
  | { taken: true }
  | { stdout: string }
  | { stderr: string }
  | { exit: CommandExit }
  | { failure: Failure };
