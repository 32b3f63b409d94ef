import { LaunchFailure } from '../../../contract/failure.ts';

export function applyFailed(problem: string, hint: string, output?: string): LaunchFailure {
  return new LaunchFailure('APPLY_FAILED', `${problem} Nothing was changed.`, { hint, output });
}

export function uncommittedWorkFailure(id: string, checkout: string, names: string): LaunchFailure {
  const message = `${checkout} has uncommitted work in the way: ${names}. Nothing was changed.`;
  return new LaunchFailure('APPLY_CONFLICT', message, {
    hint: `Commit it or move it away, or merge into it with \`slipway apply ${id} --uncommitted\`. The launch's work stays in its snapshot.`,
  });
}
