import type { Channel } from '../log.ts';

/**
 * A longer line, such as an event that contains an image, is not parsed and appears only in the raw log. This limits
 * agentctl's memory use.
 */
export const MAX_EVENT_CHARACTERS = 1024 * 1024;
const OVERLONG_PREFIX_CHARACTERS = 300;

export interface LineReader {
  line(text: string): void;
  /** Receives the first characters of a line that is too long to parse. */
  overlong(start: string): void;
}

/** Splits a stream of text into lines. */
export function splitLines(reader: LineReader): Channel {
  let line = '';
  let isOverlong = false;

  function add(piece: string): void {
    if (isOverlong) return;
    line += piece;
    if (line.length <= MAX_EVENT_CHARACTERS) return;
    reader.overlong(line.slice(0, OVERLONG_PREFIX_CHARACTERS));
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
