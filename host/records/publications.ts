import { createHash, randomBytes } from 'node:crypto';
import type { LaunchRecord } from './record.ts';

/** Call this when a run is added, so that the seed is in the storage long before anything is published. */
export function ensurePublications(record: LaunchRecord) {
  return (record.publications ??= { seed: randomBytes(16).toString('hex'), count: 0 });
}

/** The marker of the launch's next publication. */
export function nextMarker(record: LaunchRecord): string {
  const { seed, count } = ensurePublications(record);
  return createHash('sha256').update(`${seed} ${count}`).digest('hex').slice(0, 32);
}

/** Counts the publication with this marker as made, so that the next gets another. Repeating it does nothing. */
export function countPublication(record: LaunchRecord, marker: string): void {
  if (marker === nextMarker(record)) ensurePublications(record).count++;
}
