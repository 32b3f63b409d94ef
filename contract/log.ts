import type { ScriptName } from './placeholders.ts';

export type ProcessName = ScriptName | 'agent' | 'verify';

/** A chunk of output from a script or the agent. */
export interface LogEntry {
  /** The script that printed the text, or `agent`. */
  source: ProcessName;
  /** The stream that the text was printed on. */
  stream: 'stdout' | 'stderr';
  /** The output, with secrets masked. It can start or end in the middle of a line. */
  text: string;
  /** When the text was printed, in ISO 8601. Only with the option `timestamps`, and not in the first release's logs. */
  at?: string;
  /** Only with the option `marks`: a later run, or a later turn of a run, begins here. `text` is then empty. */
  begins?: LogMark;
}

/** A run, and for the agent's output also the turn. Both count from 1. */
export interface LogMark {
  run: number;
  turn?: number;
}

/** One line of a launch's log file, as JSON. An agent's stream of events is stored twice, once for each `view`. */
export interface StoredEntry extends Omit<LogEntry, 'at'> {
  /** In milliseconds since 1970, by the clock of the launch's machine. */
  at?: number;
  view?: 'raw' | 'readable';
}

/** The response header in which the gateway gives the byte offset in the log at which the body starts. */
export const OFFSET_HEADER = 'slipway-offset';

/** Parses one line of the log. Returns no entry for a line that was truncated by a crash or a full disk. */
export function parseLogLine(line: string): StoredEntry[] {
  try {
    const entry = JSON.parse(line) as Partial<StoredEntry> | null;
    return typeof entry?.text === 'string' ? [entry as StoredEntry] : [];
  } catch {
    return [];
  }
}
