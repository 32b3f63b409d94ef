/** Writes a line to the worker's log. By convention, `fields.launch` is the id of the launch that the line is about. */
export type Log = (level: 'debug' | 'info' | 'warn', message: string, fields?: Record<string, unknown>) => void;
