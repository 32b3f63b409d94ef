import { closest, distance } from 'fastest-levenshtein';

/** Returns "Did you mean …?" if `typed` is close to a known name, and otherwise the list of known names. */
export function spellingHint(typed: string, known: readonly string[]): string {
  const normalize = (name: string) => name.toLowerCase().replace(/[-_ ]/g, '');
  const wanted = normalize(typed.slice(0, 100));
  const candidates = known.map(normalize);
  const nearest = candidates.find((name) => name.length > 3 && wanted.startsWith(name)) ?? closest(wanted, candidates);
  const isNear = wanted.startsWith(nearest) || distance(wanted, nearest) <= (nearest.length > 3 ? 2 : 1);
  return isNear ? `Did you mean "${known[candidates.indexOf(nearest)] ?? ''}"?` : `Known: ${known.join(', ')}.`;
}

/** Like `spellingHint`, but always includes the list of known names. */
export function spellingHintWithList(typed: string, known: readonly string[]): string {
  return [...new Set([spellingHint(typed, known), `Known: ${known.join(', ')}.`])].join(' ');
}
