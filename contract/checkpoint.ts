import type { Result } from './result.ts';

/** A result's `checkpoint`. Both times are in milliseconds. */
export function describeCheckpoint(takenAt: number, endedAt: number): NonNullable<Result['checkpoint']> {
  return { takenAt: new Date(takenAt).toISOString(), ageSeconds: Math.max(0, Math.round((endedAt - takenAt) / 1000)) };
}

/** Says how old a checkpoint is, as a noun phrase. */
export function nameCheckpoint({ takenAt, ageSeconds }: NonNullable<Result['checkpoint']>): string {
  return `the checkpoint of ${takenAt}, ${ageSeconds} s before the run ended`;
}
