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
}

/** One line of a launch's log file, as JSON. An agent's stream of events is stored twice, once for each `view`. */
export interface StoredEntry extends LogEntry {
  view?: 'raw' | 'readable';
}

/** The response header in which the gateway gives the byte offset in the log at which the body starts. */
export const OFFSET_HEADER = 'slipway-offset';
