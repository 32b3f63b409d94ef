import { closest, distance } from 'fastest-levenshtein';

/** "Did you mean …?" for a near miss of a known name, else the list of them. */
export function spellingHint(typed: string, known: readonly string[]): string {
  const plain = (name: string) => name.toLowerCase().replace(/[-_ ]/g, '');
  const wanted = plain(typed.slice(0, 100));
  const candidates = known.map(plain);
  const nearest = candidates.find((name) => name.length > 3 && wanted.startsWith(name)) ?? closest(wanted, candidates);
  const isNear = wanted.startsWith(nearest) || distance(wanted, nearest) <= (nearest.length > 3 ? 2 : 1);
  return isNear ? `Did you mean "${known[candidates.indexOf(nearest)] ?? ''}"?` : `Known: ${known.join(', ')}.`;
}

/** As `spellingHint`, and always with the list. */
export function knownHint(typed: string, known: readonly string[]): string {
  return [...new Set([spellingHint(typed, known), `Known: ${known.join(', ')}.`])].join(' ');
}
