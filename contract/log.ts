import type { ScriptName } from './placeholders.ts';

export type ProcessName = ScriptName | 'agent' | 'verify';

/** A piece of what a script or the agent printed. */
export interface LogEntry {
  source: ProcessName;
  stream: 'stdout' | 'stderr';
  text: string;
}

/** A launch's log is one of these per line, as JSON. An agent's stream of events is in it twice, once for each `view`. */
export interface StoredEntry extends LogEntry {
  view?: 'raw' | 'readable';
}

/** The gateway's header that says at which byte of the log its answer begins. */
export const OFFSET_HEADER = 'slipway-offset';
