import { createHash, randomBytes } from 'node:crypto';
import { lastRun, type LaunchRecord } from './record.ts';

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

/** If this host tried to publish the last run, the next run's work is a new publication, whatever became of that try. */
export function countAttemptHere(record: LaunchRecord, hostId: string): void {
  const { publication, end } = lastRun(record);
  const wasTried = end?.result.hostId === hostId && end.result.steps.some(({ name }) => name === 'publish');
  if (publication && wasTried) countPublication(record, publication.marker);
}
