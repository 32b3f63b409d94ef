const OUTPUT_LINES = 40;
export const OUTPUT_CHARACTERS = 4000;

/** The end of a command's output, small enough for a failure in workflow history. */
export function lastLines(output: string): string {
  return output.trimEnd().slice(-OUTPUT_CHARACTERS).split('\n').slice(-OUTPUT_LINES).join('\n');
}

export function shorten(text: string, most: number): string {
  const characters = Array.from(text);
  return characters.length <= most ? text : `${characters.slice(0, most - 1).join('')}…`;
}

/** A user's value for a message: quoted, on one line, and of bounded length. */
export function quoted(value: string): string {
  return JSON.stringify(shorten(value, 120));
}

/** The first few of a list, for a message. */
export function firstFew(items: readonly string[], most = 10): string {
  const shown = items.slice(0, most).map((item) => shorten(item, 200));
  return shown.join(', ') + (items.length > most ? ` and ${items.length - most} more` : '');
}

/** Text that cannot move a terminal's cursor, break a line or reverse what follows it. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** A Markdown code span, in which nothing is markup, not even a bare address. */
export function markdownCode(text: string, most = 60): string {
  const shown = shorten(printable(text), most);
  const longestRun = Math.max(0, ...(shown.match(/`+/g) ?? []).map((run) => run.length));
  const fence = '`'.repeat(longestRun + 1);
  const padding = longestRun > 0 ? ' ' : '';
  return fence + padding + shown + padding + fence;
}

/** One word for a POSIX shell. */
export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}
