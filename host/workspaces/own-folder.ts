// What the clone, prepared and spare providers share: a repository that only this launch uses, in a folder of
// Slipway's, on the worker's host or on a remote machine.
import { join } from 'node:path';
import { isPullRequest } from '../../contract/request.ts';
import type { Machine } from '../../system/machine.ts';
import { settleAll } from '../../system/promises.ts';
import { completeCheckout, type CompletionOptions } from '../checkout/complete.ts';
import { fetchSelection, readFetchedRefs, type FetchedRefs } from '../checkout/fetch-selection.ts';
import { baseNotFound, readRefNames } from '../checkout/not-found.ts';
import { resolveCheckout, type ResolveContext, type ResolvedRef } from '../checkout/resolve.ts';
import { recordOwnRemote } from '../checkout/source-checkout.ts';
import { updateWorkspace, type RunContext, type WorkspaceTools } from '../context/run-context.ts';
import { expectedSha, selectionOf } from '../context/selection.ts';
import { ensureUntrustedHome, untrustedHomeOf } from '../context/untrusted-home.ts';
import { findUniqueCommit } from '../git/unique-commits.ts';
import type { Links } from '../machines/links.ts';
import type { Checkout } from '../records/record.ts';
import { pinnedHeadOf } from '../records/run-state.ts';
import type { SnapshotStore, SnapshotStores } from '../snapshots/store.ts';
import { workspaceConflict } from './conflict.ts';
import { destroyMachine } from './machine.ts';
import type { WorkspaceProvider } from './provider.ts';

export interface OwnFolderDependencies {
  links: Pick<Links, 'toLaunch' | 'close'>;
  snapshots: Pick<SnapshotStores, 'open'>;
}

export function ownFolderMethods(links: OwnFolderDependencies['links']): Omit<WorkspaceProvider, 'clone' | 'checkOut'> {
  return {
    async findOrigin(run) {
      await recordOwnRemote(run);
      return run.state.request.repo;
    },

    async reserve({ location: { defaultWorkspace: path }, machine }) {
      if (await machine.kindOf(path)) throw workspaceConflict(path, 'exists, and this launch did not make it');
      return path;
    },

    holdsCheckout: async ({ git, workspace }) =>
      (await git.workTree(workspace).runIgnoringFailure(['rev-parse', '--git-dir'])) !== undefined,

    empty: emptyFolder,

    async findRemovalBlocker({ git, machine, workspace, state }, isHeadDelivered) {
      if (!(await machine.list(workspace))?.length) return undefined;
      const { checkout } = state.record;
      // The brackets make it a pattern, which may match nothing.
      const tips = [
        '--branches',
        'HEAD',
        '--glob=refs/[s]tash',
        ...(await listLooseTags(machine, join(workspace, '.git'))),
      ];
      const safe = ['--remotes', '--glob=refs/slipway/*', ...(isHeadDelivered ? ['HEAD'] : [])];
      const commit = await findUniqueCommit(git.workTree(workspace), tips, safe, checkout ? [checkout.head] : []);
      return commit ? `has commits or stashes that origin lacks, such as ${commit.slice(0, 12)}` : undefined;
    },

    async destroy(run) {
      const { remote, workspace } = run.state.record;
      await (remote ? destroyMachine(links, run) : run.machine.remove(run.workspace));
      // A HOME that came with a spare lies outside the launch's own folder.
      if (workspace?.spare && !remote) await run.machine.remove(untrustedHomeOf(run));
      return false;
    },
  };
}

/** The tags that were made in a workspace. Those that came with its clone are packed. */
async function listLooseTags(machine: Machine, gitDir: string, ref = 'refs/tags'): Promise<string[]> {
  const kind = await machine.kindOf(join(gitDir, ref));
  if (kind !== 'folder') return kind === 'file' && !ref.endsWith('.lock') ? [ref] : [];
  const tags = [];
  for (const name of (await machine.list(join(gitDir, ref))) ?? [])
    tags.push(...(await listLooseTags(machine, gitDir, `${ref}/${name}`)));
  return tags;
}

export async function emptyFolder(run: Pick<RunContext, 'state' | 'report' | 'location' | 'machine' | 'workspace'>) {
  const { machine, workspace } = run;
  const { record, runRecord } = run.state;
  // An earlier run left these files for someone to inspect, and that person may have added to them.
  if (!runRecord.plan && record.runs.length > 1 && (await machine.list(workspace))?.length) {
    const backup = join(run.location.scratch, `workspace-before-run-${record.runs.length}`);
    await machine.move(workspace, backup);
    run.report.warn(`The unfinished workspace of the last run was moved to ${backup}.`);
  }
  if (record.workspace?.spareHead) await updateWorkspace(run, { warmed: undefined, spareHead: undefined });
  await machine.remove(workspace);
  await machine.makeFolder(workspace);
}

/**
 * Resolves and records the commit. With `isFetchRecent`, the refs that the clone brought are used, and origin is
 * fetched again only if the ref is missing or is not at `expectSha`.
 */
export async function resolveInClone(
  run: ResolveContext & WorkspaceTools,
  store: SnapshotStore,
  { startedAt, isFetchRecent }: { startedAt: number; isFetchRecent: boolean },
): Promise<Checkout> {
  const { request, runRecord } = run.state;
  const repository = run.git.workTree(run.workspace);
  const selection = selectionOf(run.state);
  const baseBranch = runRecord.base ?? '';
  const resolveFrom = async ({ base, selected, local }: FetchedRefs): Promise<ResolvedRef> => {
    if (!base) throw baseNotFound(request.repo, baseBranch, await readRefNames(repository));
    const head = selection.isExplicit ? selected : (local ?? selected ?? base.commit);
    return { base, branch: selection.branch, head };
  };
  // A contribution is in another repository than the one that was cloned.
  const cloned =
    isFetchRecent && !selection.from
      ? await resolveFrom(await readFetchedRefs(repository, baseBranch, selection))
      : undefined;
  const resolveRef = async () =>
    cloned && (pinnedHeadOf(run.state) !== undefined || cloned.head?.startsWith(expectedSha(request)))
      ? { ...cloned, seenAt: runRecord.refSeenAt }
      : resolveFrom(await fetchSelection(run.origin, repository, baseBranch, selection));
  return resolveCheckout(run, store, { path: run.workspace, startedAt, resolveRef });
}

export async function completeOwnFolder(
  run: RunContext,
  store: SnapshotStore,
  options: Omit<CompletionOptions, 'ownsConfig'>,
): Promise<void> {
  await settleAll([
    completeCheckout(run, store, { ...options, ownsConfig: true }),
    // This is done now only to save time between the verification of HEAD and the agent's start.
    isPullRequest(run.state.request) && ensureUntrustedHome(run),
  ]);
}
