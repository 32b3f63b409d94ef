import { join } from 'node:path';
import type { RunContext } from '../context/run-context.ts';
import { gitFoldersOf } from '../git/folders.ts';

type IdleContext = Pick<RunContext, 'machine' | 'workspace' | 'location'>;

/**
 * Skips the checkpoints of a workspace that is idle. A checkpoint takes a dozen git commands to find no
 * change, so once one has found none, a single `find` looks for anything newer than a marker file. That marker is an
 * interval older than the checkpoint, so a file system's coarse times hide no change.
 */
export function skipWhileIdle({ machine, workspace, location }: IdleContext) {
  const marker = join(location.scratch, 'idle-since');
  let state: 'unmarked' | 'marked' | 'idle' = 'unmarked';

  async function isUntouched(signal: AbortSignal): Promise<boolean> {
    const { gitDir = workspace } = (await gitFoldersOf(machine, workspace)) ?? {};
    const folders = gitDir.startsWith(`${workspace}/`) ? [workspace] : [workspace, gitDir];
    const argv = ['find', '-H', ...folders, '-cnewer', marker, '-print', '-quit'] as const;
    const { status, stdout } = await machine.run({ argv, env: { PATH: (await machine.env()).PATH }, signal });
    return status === 0 && stdout === '';
  }

  async function mark(): Promise<void> {
    state = 'unmarked';
    await machine.write(marker, String(Date.now()));
    state = 'marked';
  }

  return {
    mark,
    /** `take` returns whether the workspace has changed, and so does this. */
    async takeUnlessIdle(signal: AbortSignal, take: () => Promise<boolean>): Promise<boolean> {
      if (state === 'idle' && (await isUntouched(signal))) return false;
      const hasChanged = await take();
      if (state === 'marked' && !hasChanged) state = 'idle';
      else await mark();
      return hasChanged;
    },
  };
}
