import { join } from 'node:path';
import { LaunchFailure } from '../../contract/failure.ts';
import { quoted } from '../../contract/text.ts';
import { GitFailure } from '../git/failure.ts';
import { isAncestor, type Repository } from '../git/git.ts';
import { lfsObjectPath, lfsRemote, newLfsObjects } from '../git/lfs.ts';
import type { GitDirOnMachine } from '../git/transfer.ts';
import type { RunState } from '../records/run-state.ts';
import { fetchTip, type PushDestination } from './push-plan.ts';

type RefUpdate = PushDestination & { from: string; to: string };

const PUSH_FLAGS = ['--progress', '--no-verify', '--no-follow-tags', '--no-signed', '--recurse-submodules=no'];
/** Keeps the command line short. */
const LFS_OBJECTS_PER_PUSH = 500;

/** Pushes a commit of `scratch` to the remote's branch, never by force, after the LFS objects that it adds. */
export async function sendCommit(state: RunState, scratch: Repository, store: GitDirOnMachine, update: RefUpdate) {
  const { remote, branch, from, to } = update;
  try {
    await pushLfsObjects(scratch, store, remote, await newLfsObjects(scratch, from, to));
    await scratch.runRemote(remote, ['push', ...PUSH_FLAGS, '--', remote, `${to}:refs/heads/${branch}`]);
  } catch (error) {
    if (!(error instanceof GitFailure)) throw error;
    // The commit may have arrived anyway: in an attempt before a crash, or with only the response lost.
    const tip = await fetchTip(scratch, update).catch(() => undefined);
    if (tip !== undefined && (await isAncestor(scratch, to, tip))) return;
    throw explainPushFailure(state, error, update, tip !== undefined && tip !== from);
  }
}

async function pushLfsObjects(
  scratch: Repository,
  { machine, gitDir }: GitDirOnMachine,
  remote: string,
  oids: string[],
) {
  const stored = [];
  for (const oid of oids) if (await machine.kindOf(lfsObjectPath(gitDir, oid))) stored.push(oid);
  const options = { config: { 'lfs.storage': join(gitDir, 'lfs') }, env: { GIT_LFS_FORCE_PROGRESS: '1' } };
  while (stored.length > 0) {
    const batch = stored.splice(0, LFS_OBJECTS_PER_PUSH);
    await scratch.runRemote(remote, ['lfs', 'push', '--object-id', lfsRemote(remote), ...batch], options);
  }
}

function explainPushFailure(
  { id, request }: RunState,
  error: GitFailure,
  { remote, branch }: RefUpdate,
  hasMoved: boolean,
) {
  const { code, output = '' } = error;
  if (hasMoved && code !== 'AUTH_FAILED') {
    const message = `The branch ${quoted(branch)} of ${remote} moved meanwhile. Nothing was pushed.`;
    return new LaunchFailure('PUSH_FAILED', message, { hint: `\`slipway push ${id}\` merges onto its new tip.` });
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
      hint: `Its author can allow edits by maintainers on the pull request. Or take the work with \`slipway apply ${id}\`.`,
      output,
    },
  );
}
