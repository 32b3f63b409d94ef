import { statfs } from 'node:fs/promises';
import { LaunchFailure, toFailure } from '../../../contract/failure.ts';
import { GitFailure } from '../../git/failure.ts';
import { WorkerShutdownError } from '../../runtime/jobs.ts';

const UNCHANGED = 'Nothing was changed.';
/** A disk with less free space than this counts as full. */
const MIN_FREE_BYTES = 1024 * 1024;

export function applyFailed(problem: string, hint: string, output?: string): LaunchFailure {
  return new LaunchFailure('APPLY_FAILED', `${problem} ${UNCHANGED}`, { hint, output });
}

export function uncommittedWorkFailure(id: string, checkout: string, names: string): LaunchFailure {
  const message = `${checkout} has uncommitted work in the way: ${names}. ${UNCHANGED}`;
  return new LaunchFailure('APPLY_CONFLICT', message, {
    hint:
      `Commit it or move it away, or merge into it with \`slipway apply ${id} --uncommitted\`. ` +
      "The launch's work stays in its snapshot.",
  });
}

/** Git does not say why it could not write a file. Call this before an undo, which frees space. */
export async function detectFullDisk(error: unknown, checkout: string): Promise<unknown> {
  if (!(error instanceof GitFailure) || !/unable to write/.test(error.output ?? '')) return error;
  const { bavail, bsize } = await statfs(checkout);
  if (bavail * bsize >= MIN_FREE_BYTES) return error;
  return new GitFailure('DISK_FULL', `The disk of ${checkout} is full: ${error.message}`, { output: error.output });
}

/** For an error while writing, after which the checkout is as it was. */
export function writeFailure(cause: unknown): Error {
  if (cause instanceof WorkerShutdownError) return cause;
  const { code, message, output } = toFailure(cause, 'APPLY_FAILED');
  const hint = code === 'DISK_FULL' ? 'Free some space, and apply again.' : 'Fix the cause, and apply again.';
  return new LaunchFailure(code, `${message.replace(/\.?$/, '.')} ${UNCHANGED}`, { hint, output });
}

/** For an error that leaves the checkout half changed. `state` says so, in place of any claim that nothing changed. */
export function halfWrittenFailure(cause: unknown, state: string): Error {
  if (cause instanceof WorkerShutdownError) return cause;
  const { code, message, output } = toFailure(cause, 'APPLY_FAILED');
  return new LaunchFailure(code, `${message.replace(` ${UNCHANGED}`, '').replace(/\.?$/, '.')} ${state}`, {
    hint: 'Fix the cause, and apply again. That first puts the files back.',
    output,
  });
}
