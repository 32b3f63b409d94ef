// A file name need not be UTF-8. So paths that pass from one git command to another are kept as bytes: in a latin1
// string, with one character for each byte.
import { isUtf8 } from 'node:buffer';

/** The call option that reads and writes paths as bytes. */
export const AS_BYTES = { encoding: 'latin1' } as const;

export const toBytes = (path: string) => Buffer.from(path).toString('latin1');
export const fromBytes = (path: string) => Buffer.from(path, 'latin1').toString();

const ESCAPES: Record<string, string> = {
  ...{ '"': '"', '\\': '\\', '\x07': 'a', '\b': 'b', '\t': 't', '\n': 'n', '\v': 'v', '\f': 'f', '\r': 'r' },
};

/**
 * A path for results and messages. One that is not UTF-8 is quoted as git quotes it, and so is one that starts with a
 * quote, so that no two paths look the same.
 */
export function displayPath(bytes: string): string {
  if (isUtf8(Buffer.from(bytes, 'latin1')) && !bytes.startsWith('"')) return fromBytes(bytes);
  const escape = (byte: string) => `\\${ESCAPES[byte] ?? byte.charCodeAt(0).toString(8).padStart(3, '0')}`;
  return `"${bytes.replace(/[^ -~]|["\\]/g, escape)}"`;
}

/** Splits the NUL-separated output of a git command that was run with `-z`. */
export function splitZ(output: string): string[] {
  return output.split('\0').filter(Boolean);
}

/** The input for a git command that is run with `-z --stdin`. */
export function joinZ(items: string[]): string {
  return items.map((item) => `${item}\0`).join('');
}
