const MASK = '***';

export interface Masker {
  /**
   * Returns the masked text. If the text ends in what could be the start of a secret, that part is held back until the
   * next call.
   */
  push(text: string): string;
  flush(): string;
}

/** Masks secrets in a stream, even if a secret is split across chunks. */
export function createMasker(secrets: readonly string[]): Masker {
  let held = '';
  return {
    push(text) {
      const all = held + text;
      let cut = Math.min(all.length, ...secrets.map((secret) => startOfPartialSecret(all, secret)));
      for (const [start, end] of spansOf(all, secrets)) if (start < cut && cut < end) cut = start;
      held = all.slice(cut);
      return mask(all.slice(0, cut), secrets);
    },
    flush() {
      const rest = mask(held, secrets);
      held = '';
      return rest;
    },
  };
}

export function mask(text: string, secrets: readonly string[]): string {
  let masked = '';
  let from = 0;
  for (const [start, end] of spansOf(text, secrets)) {
    masked += text.slice(from, start) + MASK;
    from = end;
  }
  return masked + text.slice(from);
}

/**
 * The start and end of each secret in the text, in order. Overlapping secrets are merged into one span, so that no part
 * of either stays visible.
 */
function spansOf(text: string, secrets: readonly string[]): [number, number][] {
  const found: [number, number][] = [];
  for (const secret of secrets.filter(Boolean)) {
    for (let at = text.indexOf(secret); at >= 0; at = text.indexOf(secret, at + 1))
      found.push([at, at + secret.length]);
  }
  const spans: [number, number][] = [];
  for (const [start, end] of found.sort(([a], [b]) => a - b)) {
    const last = spans.at(-1);
    if (last && start < last[1]) last[1] = Math.max(last[1], end);
    else spans.push([start, end]);
  }
  return spans;
}

/** The index from which the rest of the text is the start of `secret`, or the text's length if there is none. */
function startOfPartialSecret(text: string, secret: string): number {
  for (let at = Math.max(0, text.length - secret.length + 1); at < text.length; at++) {
    if (text[at] === secret[0] && secret.startsWith(text.slice(at))) return at;
  }
  return text.length;
}
