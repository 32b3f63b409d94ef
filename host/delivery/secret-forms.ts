// Secrets are searched for in text that has had its white space and NUL bytes removed. That also finds them in wrapped
// base64, in an indented key file, with CRLF, and in UTF-16. All strings here are bytes.
import { displayPath, toBytes } from '../git/paths.ts';

/** The base64 forms of a shorter secret would occur by chance. */
const MIN_ENCODED_BYTES = 8;
const MIN_BYTES = 4;

export const MASKED_NAME = '***';

export function compact(text: string): string {
  return text.replace(/[ \t\r\n\0]+/g, '');
}

/** The strings to search for: each secret as it is, escaped for JSON or a URL, and in base64. */
export function formsOf(secrets: string[]): string[] {
  const forms = secrets.flatMap((secret) => {
    const bytes = Buffer.from(secret);
    const escaped = [JSON.stringify(secret).slice(1, -1), encodeURIComponent(bytes.toString())];
    return [...[secret, ...escaped].map(toBytes), ...(bytes.length < MIN_ENCODED_BYTES ? [] : base64Forms(bytes))];
  });
  return [...new Set(forms.map(compact))].filter(({ length }) => length >= MIN_BYTES);
}

/**
 * Inside a longer text, such as `user:TOKEN`, a secret has one of three encodings, depending on its offset. The
 * characters at both ends also depend on the neighbouring bytes, so they are left out.
 */
function base64Forms(secret: Buffer): string[] {
  return [0, 1, 2].flatMap((offset) => {
    const bytes = Buffer.concat([Buffer.alloc(offset), secret]);
    const [start, end] = [Math.ceil((offset * 8) / 6), Math.floor((bytes.length * 8) / 6)];
    return [bytes.toString('base64').slice(start, end), bytes.toString('base64url').slice(start, end)];
  });
}

/** The forms that a text contains, each with its first offset in the compacted text. */
export async function findForms(forms: string[], chunks: Iterable<string> | AsyncIterable<string>) {
  const found = new Map<string, number>();
  const overlap = Math.max(...forms.map(({ length }) => length));
  let tail = '';
  let offset = 0;
  for await (const chunk of chunks) {
    const text = tail + compact(chunk);
    for (const form of forms) {
      const index = found.has(form) ? -1 : text.indexOf(form);
      if (index >= 0) found.set(form, offset + index);
    }
    tail = text.slice(-overlap);
    offset += text.length - tail.length;
  }
  return found;
}

export function containsAny(forms: string[], text: string): boolean {
  const compacted = compact(text);
  return forms.some((form) => compacted.includes(form));
}

/** Puts `***` in place of each part of a path that holds a secret. */
export function maskPath(forms: string[], path: string): string {
  if (!containsAny(forms, path)) return path;
  const masked = path.replace(/[^/]+/g, (part) => (containsAny(forms, part) ? MASKED_NAME : part));
  return containsAny(forms, masked) ? MASKED_NAME : masked;
}

export function displayMaskedPath(forms: string[], path: string): string {
  return displayPath(maskPath(forms, path));
}
