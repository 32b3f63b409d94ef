import { join } from 'node:path';
import { LaunchFailure } from '../../contract/failure.ts';
import { onForge } from '../../contract/forge.ts';
import type { Pushed, PushOptions } from '../../contract/operations.ts';
import { firstFew, quoted } from '../../contract/text.ts';
import { GitFailure } from '../git/failure.ts';
import type { Repository } from '../git/git.ts';
import { lfsObjectPath, lfsRemote, newLfsObjects } from '../git/lfs.ts';
import { changedFiles } from '../git/working-tree.ts';
import type { Host } from '../host.ts';
import { openRun, type Run } from '../context/run-context.ts';
import { stopProcesses } from '../processes/processes.ts';
import { capFiles } from '../snapshots/capture.ts';
import { storePath } from '../snapshots/store.ts';
import { noSnapshot, type Operation } from './claim.ts';
import { preparePullRequest } from './pull-request.ts';
import { destinationOf, fetchTip, isAncestor, planPush, refused, type Destination } from './push-plan.ts';
import { gitDirIn, once, performOperation } from './stages.ts';
import { verify } from './verify.ts';

/** Pushes a launch's snapshot as one commit, from the store. None of the workspace's settings or programs take part. */
export function pushLaunch(host: Host, operation: Operation, options: PushOptions): Promise<Pushed> {
  return performOperation(host, operation, 'PUSH_FAILED', (run, folder) => push(run, options, operation, folder));
}

async function push(run: Run, options: PushOptions, { operationId }: Operation, folder: string): Promise<Pushed> {
  const { id, record } = run;
  const { snapshot } = record;
  if (!snapshot || record.workspace?.isUnsaved) throw noSnapshot(record);
  const destination = destinationOf(run);
  const message = options.message ?? options.title ?? `Add the work of ${id}`;
  const openPullRequest = options.openPr ? await preparePullRequest(run, destination) : undefined;
  const gitDir = gitDirIn(folder);
  const reaching = <T>(work: (lent: Run) => Promise<T>) => withRightTo(run, destination, operationId, work);

  const { from, to, isNewBranch } = await once(folder, 'plan', () =>
    reaching((lent) => planPush(lent, snapshot, destination, message, gitDir)),
  );
  const files = to === undefined ? [] : await changedFiles(run.git.bare(gitDir), from, to);
  if (to !== undefined) {
    const command = options.verify;
    if (command !== undefined)
      await verify(run, { command, commit: to, historyOf: gitDir, folder, operationId, verb: 'pushed' });
    await reaching((lent) => send(lent, lent.git.bare(gitDir), destination, from, to));
  } else if (isNewBranch && openPullRequest) {
    throw refused(
      'No file was changed, so there is nothing to open a pull request for.',
      `\`slipway logs ${id}\` shows what the agent did.`,
    );
  }
  if ((to !== undefined || !isNewBranch) && record.pushed?.at(-1)?.tree !== snapshot.tree) {
    await run.update((latest) => (latest.pushed ??= []).push({ tree: snapshot.tree, commit: to ?? from }));
  }

  const pullRequest = await openPullRequest?.(options.title ?? message.trim().split('\n', 1).join(), options.body);
  const warnings = snapshot.omitted
    ? [`The work in ${firstFew(snapshot.omitted)} is not in the snapshot, and was not pushed.`]
    : [];
  return { id, ...destination, commit: to, ...capFiles(files), pullRequest, warnings };
}

/** Lends the right to write to an agentctl that runs nothing, and only while `work` lasts: a check never meets it. */
async function withRightTo<T>(run: Run, { remote }: Destination, operationId: string, work: (lent: Run) => Promise<T>) {
  const { host, record, runId, signal } = run;
  const lent = openRun(host, record, runId, {
    signal,
    failsAs: 'PUSH_FAILED',
    occasion: `${operationId}-push`,
    isOnHost: true,
  });
  const { folder } = lent;
  const repository = onForge(remote);
  host.loans.set(folder, repository ? [{ repository, rights: 'write', base: onForge(record.origin ?? '') }] : []);
  try {
    return await work(lent);
  } finally {
    host.loans.delete(folder);
    await stopProcesses(host, lent.place, folder, signal);
  }
}

async function send(run: Run, scratch: Repository, destination: Destination, from: string, to: string): Promise<void> {
  const { remote, branch } = destination;
  const flags = ['--progress', '--no-verify', '--no-follow-tags', '--no-signed', '--recurse-submodules=no'];
  try {
    await sendLfsFiles(run, scratch, remote, await newLfsObjects(scratch, from, to));
    await scratch.reach(remote, ['push', ...flags, '--', remote, `${to}:refs/heads/${branch}`]);
  } catch (error) {
    if (!(error instanceof GitFailure)) throw error;
    // It may have arrived all the same: before a crash, or with only the answer lost.
    const tip = await fetchTip(scratch, destination).catch(() => undefined);
    if (tip !== undefined && (await isAncestor(scratch, to, tip))) return;
    throw explained(run, error, destination, tip !== undefined && tip !== from);
  }
}

async function sendLfsFiles(run: Run, scratch: Repository, remote: string, oids: string[]): Promise<void> {
  const kept = [];
  for (const oid of oids) if (await run.machine.kindOf(lfsObjectPath(storePath(run), oid))) kept.push(oid);
  const options = { config: { 'lfs.storage': join(storePath(run), 'lfs') }, env: { GIT_LFS_FORCE_PROGRESS: '1' } };
  while (kept.length > 0) {
    await scratch.reach(remote, ['lfs', 'push', '--object-id', lfsRemote(remote), ...kept.splice(0, 500)], options);
  }
}

function explained({ id, request }: Run, error: GitFailure, { remote, branch }: Destination, hasMoved: boolean) {
  const { code, output = '' } = error;
  if (hasMoved && code !== 'AUTH_FAILED') {
    return new LaunchFailure(
      'PUSH_FAILED',
      `The branch ${quoted(branch)} of ${remote} moved meanwhile. Nothing was pushed.`,
      {
        hint: `\`slipway push ${id}\` merges onto its new tip.`,
      },
    );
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
