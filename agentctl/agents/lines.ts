import type { Channel } from '../log.ts';

/** A longer line, such as one with a picture in it, is only in the raw log. This bounds agentctl's memory. */
export const LONGEST_EVENT = 1024 * 1024;
const KEPT_START = 300;

export interface LineReader {
  line(text: string): void;
  /** Gets the start of a line that is too long to read. */
  overlong(start: string): void;
}

/** Cuts a stream into lines. */
export function splitLines(reader: LineReader): Channel {
  let line = '';
  let isOverlong = false;

  function add(piece: string): void {
    if (isOverlong) return;
    line += piece;
    if (line.length <= LONGEST_EVENT) return;
    reader.overlong(line.slice(0, KEPT_START));
    [line, isOverlong] = ['', true];
  }

  function end(): void {
    if (line.trim() !== '') reader.line(line);
    [line, isOverlong] = ['', false];
  }

  return {
    write(text) {
      for (const [index, piece] of text.split('\n').entries()) {
        if (index > 0) end();
        add(piece);
      }
    },
    flush: end,
  };
}
