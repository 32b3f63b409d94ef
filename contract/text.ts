const MAX_OUTPUT_LINES = 40;
export const MAX_OUTPUT_CHARACTERS = 4000;
export const MAX_QUESTION_CHARACTERS = 4000;

/** The end of a command's output, small enough for a failure in workflow history. */
export function lastLines(output: string): string {
  return output.trimEnd().slice(-MAX_OUTPUT_CHARACTERS).split('\n').slice(-MAX_OUTPUT_LINES).join('\n');
}

export function shorten(text: string, max: number): string {
  const characters = Array.from(text);
  return characters.length <= max ? text : `${characters.slice(0, max - 1).join('')}…`;
}

/** Formats a user's value for a message: quoted, on one line, and at most 120 characters long. */
export function quoted(value: string): string {
  return JSON.stringify(shorten(value, 120));
}

/** Joins the first items of a list for a message, and says how many more there are. */
export function firstFew(items: readonly string[], max = 10): string {
  const shown = items.slice(0, max).map((item) => shorten(item, 200));
  return shown.join(', ') + (items.length > max ? ` and ${items.length - max} more` : '');
}

/**
 * Escapes control and bidirectional characters, so that the text cannot move a terminal's cursor, break a line or
 * reverse the text after it.
 */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** Wraps text in a Markdown code span, so that nothing in it is rendered as markup, not even a bare URL. */
export function markdownCode(text: string, max = 60): string {
  const shown = shorten(printable(text), max);
  const longestRun = Math.max(0, ...(shown.match(/`+/g) ?? []).map((run) => run.length));
  const fence = '`'.repeat(longestRun + 1);
  const padding = longestRun > 0 ? ' ' : '';
  return fence + padding + shown + padding + fence;
}

/** Quotes text as one word for a POSIX shell. */
export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

/** Returns a function that puts a prefix before each line that begins in the next chunk of a stream. */
export function createLinePrefixer() {
  let isAtLineStart = true;
  return (chunk: string, prefix: string): string => {
    const prefixed = chunk.replace(/(?<=\n)(?!$)/g, () => prefix);
    const first = isAtLineStart && chunk !== '' ? prefix : '';
    if (chunk !== '') isAtLineStart = chunk.endsWith('\n');
    return first + prefixed;
  };
}

/** Drops a byte order mark, and turns Windows line endings into newlines. */
export function normalizeText(text: string): string {
  return text.replace(/^\uFEFF/, '').replaceAll('\r\n', '\n');
}
