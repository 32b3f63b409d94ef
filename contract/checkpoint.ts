import type { Result } from './result.ts';

/** What a result says about a checkpoint that has become the snapshot. Both times are in milliseconds. */
export function describeCheckpoint(takenAt: number, endedAt: number) {
  const checkpoint: Result['checkpoint'] & object = {
    takenAt: new Date(takenAt).toISOString(),
    ageSeconds: Math.max(0, Math.round((endedAt - takenAt) / 1000)),
  };
  const warning = `The snapshot is the checkpoint of ${checkpoint.takenAt}, ${checkpoint.ageSeconds} s before the run ended. It lacks any later change.`;
  return { checkpoint, warning };
}
