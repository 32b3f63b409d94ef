import { CancellationScope, type ActivityOptions } from '@temporalio/workflow';
import { describeCheckpoint, nameCheckpoint } from '../contract/checkpoint.ts';
import { commandLine } from '../contract/command-line.ts';
import type { Result } from '../contract/result.ts';
import { dispatch } from './dispatch.ts';

/** Adds to the result of a run whose host was lost what the shared storage has of its work. Any host can look that up. */
export async function withLastCheckpoint(result: Result, options: ActivityOptions): Promise<Result> {
  const { id, hostId, failure, warnings } = result;
  const summary = 'Look for the work in the storage';
  const found = await CancellationScope.nonCancellable(() =>
    dispatch('findStoredWork', { hostId }, { ...options, summary }),
  ).catch(() => undefined);
  if (!found?.isStored || !failure) return result;
  const hint = `\`${commandLine('resume', id)}\` continues on another host, from the storage. If the lost host may come back with later work, wait for it: \`diff\` and \`logs\` move the launch too.`;
  const lost = { ...result, failure: { ...failure, hint } };
  if (found.checkpointAt === undefined) return lost;
  const checkpoint = describeCheckpoint(found.checkpointAt, Date.now());
  return { ...lost, checkpoint, warnings: [...warnings, `The storage has ${nameCheckpoint(checkpoint)}.`] };
}
