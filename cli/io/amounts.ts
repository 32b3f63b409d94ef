import type { Amount } from '../../contract/usage.ts';

export function formatDollars(amount: number): string {
  return `$${amount.toFixed(amount > 0 && amount < 0.1 ? 4 : 2)}`;
}

export function formatCount(count: number): string {
  return count.toLocaleString('en');
}

/** A sum of which a part is unknown ends in a plus sign. */
export function formatAmount({ known, unknownRuns }: Amount, format: (value: number) => string): string {
  if (unknownRuns === 0) return format(known);
  return known === 0 ? 'unknown' : `${format(known)}+`;
}

/** A duration without spaces, for a table: 45s, 12m, 3h20m or 5d. */
export function formatSpan(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (minutes === 0) return `${seconds}s`;
  if (hours === 0) return `${minutes}m`;
  return hours < 48 ? `${hours}h${String(minutes % 60).padStart(2, '0')}m` : `${Math.floor(hours / 24)}d`;
}
