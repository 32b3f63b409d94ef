import { LaunchFailure } from '../../contract/failure.ts';

export function workspaceConflict(path: string, problem: string): LaunchFailure {
  return new LaunchFailure('WORKSPACE_CONFLICT', `${path} ${problem}.`, {
    hint: 'Nothing in it was changed. Move it away and resume the launch, or use another id.',
  });
}
