import { commandLine } from '../../../contract/command-line.ts';
import { LaunchFailure, toFailure } from '../../../contract/failure.ts';
import { WorkerShutdownError } from '../../runtime/jobs.ts';

const UNCHANGED = 'Nothing was changed.';

export function applyFailed(problem: string, hint: string, output?: string): LaunchFailure {
  return new LaunchFailure('APPLY_FAILED', `${problem} ${UNCHANGED}`, { hint, output });
}

export function uncommittedWorkFailure(id: string, checkout: string, names: string): LaunchFailure {
  const message = `${checkout} has uncommitted work in the way: ${names}. ${UNCHANGED}`;
  return new LaunchFailure('APPLY_CONFLICT', message, {
    hint:
      `Commit it or move it away, or merge into it with \`${commandLine('apply', id, '--uncommitted')}\`. ` +
      "The launch's work stays in its snapshot.",
  });
}

/** For an error while writing, after which the checkout is as it was. */
export function writeFailure(cause: unknown): Error {
  if (cause instanceof WorkerShutdownError) return cause;
  const { code, message, output } = classify(cause);
  const hint = code === 'DISK_FULL' ? 'Free some space, and apply again.' : 'Fix the cause, and apply again.';
  return new LaunchFailure(code, `${message.replace(/\.?$/, '.')} ${UNCHANGED}`, { hint, output });
}

/** For an error that leaves the checkout half changed. `state` says so, in place of any claim that nothing changed. */
export function halfWrittenFailure(cause: unknown, state: string): Error {
  if (cause instanceof WorkerShutdownError) return cause;
  const { code, message, output } = classify(cause);
  return new LaunchFailure(code, `${message.replace(` ${UNCHANGED}`, '').replace(/\.?$/, '.')} ${state}`, {
    hint: 'Fix the cause, and apply again. That first puts the files back.',
    output,
  });
}

/** Git gives no reason when it has created a file and cannot write to it. The usual one is a full disk or quota. */
function classify(cause: unknown) {
  const failure = toFailure(cause, 'APPLY_FAILED');
  if (!/^error: unable to write file /m.test(failure.output ?? '')) return failure;
  return { ...failure, code: 'DISK_FULL', message: `${failure.message}. The disk is probably full.` } as const;
}
