import { join } from 'node:path';
import { commandLine } from '../../../contract/command-line.ts';
import { LaunchFailure } from '../../../contract/failure.ts';
import { quoted } from '../../../contract/text.ts';
import type { Remote } from '../../delivery/remote.ts';
import type { Scratch } from '../../delivery/scratch.ts';
import { GitFailure } from '../../git/failure.ts';
import { lfsObjectPath, lfsObjectsInCommits } from '../../git/lfs.ts';
import { isAncestor } from '../../git/repository.ts';
import type { RunState } from '../../records/run-state.ts';
import { fetchTip, openDestination, type PushDestination } from './destination.ts';

const PUSH_FLAGS = ['--progress', '--no-verify', '--no-follow-tags', '--no-signed', '--recurse-submodules=no'];
/** Keeps the command line short. */
const LFS_OBJECTS_PER_PUSH = 500;

/** Pushes a commit of `scratch` to the remote's branch, never by force, after the LFS objects that it adds. */
export async function sendCommit(
  state: RunState,
  scratch: Scratch,
  destination: PushDestination,
  update: { from: string; to: string },
) {
  const { from, to } = update;
  const { branch } = destination;
  const remote = await openDestination(scratch, state, destination);
  try {
    await pushLfsObjects(scratch, remote, await lfsObjectsInCommits(scratch.repository, [to, `^${from}`]));
    await remote.repository.runRemote(remote.name, [
      'push',
      ...PUSH_FLAGS,
      '--',
      'origin',
      `${to}:refs/heads/${branch}`,
    ]);
  } catch (error) {
    if (!(error instanceof GitFailure)) throw error;
    // The commit may have arrived anyway: in an attempt before a crash, or with only the response lost.
    const tip = await fetchTip(remote, branch).catch(() => undefined);
    if (tip !== undefined && (await isAncestor(scratch.repository, to, tip))) return;
    throw explainPushFailure(state, error, destination, tip !== undefined && tip !== from);
  }
}

async function pushLfsObjects({ machine, lfsGitDir }: Scratch, { name, repository }: Remote, oids: string[]) {
  const stored = [];
  for (const oid of oids) if (await machine.kindOf(lfsObjectPath(lfsGitDir, oid))) stored.push(oid);
  const options = { config: { 'lfs.storage': join(lfsGitDir, 'lfs') }, env: { GIT_LFS_FORCE_PROGRESS: '1' } };
  while (stored.length > 0) {
    const batch = stored.splice(0, LFS_OBJECTS_PER_PUSH);
    await repository.runRemote(name, ['lfs', 'push', '--object-id', 'origin', ...batch], options);
  }
}

function explainPushFailure(
  { id, request }: RunState,
  error: GitFailure,
  { remote, branch }: PushDestination,
  hasMoved: boolean,
) {
  const { code, output = '' } = error;
  if (hasMoved && code !== 'AUTH_FAILED') {
    const message = `The branch ${quoted(branch)} of ${remote} moved meanwhile. Nothing was pushed.`;
    return new LaunchFailure('PUSH_FAILED', message, {
      hint: `\`${commandLine('push', id)}\` merges onto its new tip.`,
    });
  }
  const reason = /\[remote rejected\] .*? \((.*)\)$/m.exec(output)?.[1];
  const message = reason === undefined ? error.message : `${remote} refused the push to ${quoted(branch)}: ${reason}.`;
  if (!request.contribution || (code !== 'AUTH_FAILED' && !/denied/i.test(output))) {
    return LaunchFailure.from({ ...error.toJSON(), message });
  }
  return new LaunchFailure(
    'AUTH_FAILED',
    `The worker may not edit the branch ${quoted(branch)} of ${remote}. ${message}`,
    {
      hint:
        'Its author can allow edits by maintainers on the pull request. ' +
        `Or take the work with \`${commandLine('apply', id)}\`.`,
      output,
    },
  );
}
