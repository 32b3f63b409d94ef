import { join, resolve } from 'node:path';
import type { Config } from '../../contract/config.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import { branchOfBase } from '../../contract/refs.ts';
import { isRelativePath } from '../../contract/repo.ts';
import { isUntrusted } from '../../contract/request.ts';
import { launchName } from '../../system/launch-name.ts';
import { settleAll } from '../../system/promises.ts';
import { recordBase } from '../checkout/base.ts';
import { completeCheckout } from '../checkout/complete.ts';
import { deepen, fetchMissingFiles } from '../checkout/deepen.ts';
import { resolveCheckout } from '../checkout/resolve.ts';
import { updateWorkspace, type RunContext } from '../context/run-context.ts';
import { selectionOf } from '../context/selection.ts';
import { withoutLogin } from '../git/checkout-remote.ts';
import { withoutFilters } from '../git/filters.ts';
import type { GitTools } from '../git/git.ts';
import { hasUncommittedWork } from '../git/inspect.ts';
import type { LaunchRecord } from '../records/record.ts';
import { userCheckoutOf } from '../records/run-state.ts';
import type { SnapshotStore, SnapshotStores } from '../snapshots/store.ts';
import { addWorktree, checkOutFiles, requireFreeName, reserveFolder, uncommittedWarning } from '../worktrees/add.ts';
import { copyIncludes } from '../worktrees/includes.ts';
import { slug, worktreesFolder } from '../worktrees/names.ts';
import { findWorktreeRemovalBlocker, removeBranch, removeWorktree } from '../worktrees/remove.ts';
import { currentBranch, headOf, listWorktrees, openRepository, type UserRepository } from '../worktrees/repository.ts';
import type { StepAttempt, WorkspaceProvider } from './provider.ts';
import { inSharedRepository } from './worktree-fetch.ts';
import { resolveWorktreeRef } from './worktree-ref.ts';

const MAX_COPY_WARNINGS = 20;

/** A linked worktree of a checkout that is already on the worker's host. */
export function createWorktreeProvider(
  snapshots: Pick<SnapshotStores, 'open'>,
  { root }: Config['worktrees'],
): WorkspaceProvider {
  return {
    findOrigin,

    async reserve(run) {
      const { id, request } = run.state;
      const repo = await openUserCheckout(run);
      // With a base or a selection, the checkout's own branch may be one that has no commit yet.
      if ((request.base ?? request.defaultBranch) === undefined && !selectionOf(run.state).isExplicit)
        await headOf(repo);
      const path = join(worktreesFolder(repo.path, root && (await resolveRoot(run, root))), slug(launchName(id)));
      // Two ids can have the same slug, so the check and the reservation happen under one lock.
      await repo.withLock(async () => {
        await requireFreeName(repo, launchName(id), !request.detach, path);
        await updateWorkspace(run, { path, state: 'claimed' });
        await reserveFolder(repo, path);
      });
      return path;
    },

    async holdsCheckout(run) {
      const repo = await openUserCheckout(run);
      const worktrees = await repo.withLock(() => listWorktrees(repo));
      return worktrees.some(({ path, isMissing }) => path === run.workspace && !isMissing);
    },

    async empty(run) {
      const repo = await openUserCheckout(run);
      await removeWorktree(repo, run.workspace);
      await undoScriptCommits(run.state.record, repo);
      await reserveFolder(repo, run.workspace);
    },

    async clone(run) {
      const { request, record } = run.state;
      const { base, defaultBranch, dirty } = request;
      const repo = await openUserCheckout(run);
      const branch =
        record.checkout?.base.branch ?? branchOfBase(base ?? defaultBranch ?? (await currentBranch(repo)) ?? 'HEAD');
      await recordBase(run.state, branch);
      if (!dirty && (await hasUncommittedWork(repo, repo.path))) run.report.warn(uncommittedWarning(repo));
    },

    checkOut: (run, attempt) => checkOutWorktree(run, snapshots.open(run), attempt),

    async findRemovalBlocker(run, isHeadDelivered) {
      const repo = await openIfPresent(run);
      const head = isHeadDelivered
        ? await run.git.workTree(run.workspace).runIgnoringFailure(['rev-parse', 'HEAD'])
        : undefined;
      const knownCommits = [...startingCommits(run.state.record), ...(head ? [head] : [])];
      return repo?.withLock(() => findWorktreeRemovalBlocker(repo, run.workspace, knownCommits));
    },

    async destroy(run, force) {
      const { record } = run.state;
      const repo = await openIfPresent(run);
      if (!repo) {
        await run.machine.remove(run.workspace);
        return false;
      }
      await removeWorktree(repo, run.workspace);
      await undoScriptCommits(record, repo);
      const branch = record.checkout?.branch;
      return branch !== undefined && removeBranch(repo, branch, { force, knownCommits: startingCommits(record) });
    },
  };
}

type UserCheckoutContext = GitTools & Pick<RunContext, 'state' | 'signal' | 'onWait'>;

/** Git lists a worktree by its path without symbolic links. */
async function resolveRoot({ machine }: GitTools, root: string): Promise<string> {
  const path = root.replace(/^~/, (await machine.env()).HOME ?? '');
  await machine.makeFolder(path);
  return (await machine.realPath(path)) ?? path;
}

function openUserCheckout(run: UserCheckoutContext): Promise<UserRepository> {
  const { request } = run.state;
  return openRepository(run, userCheckoutOf(request) ?? request.repo);
}

/** A launch can still be removed after its repository has been deleted. */
function openIfPresent(run: UserCheckoutContext): Promise<UserRepository | undefined> {
  return openUserCheckout(run).catch((error: unknown) => {
    if (error instanceof LaunchFailure && error.code === 'NOT_A_REPOSITORY') return undefined;
    throw error;
  });
}

/** Reads origin's address from the checkout at the first run only, because an agent can change that configuration. */
async function findOrigin(run: UserCheckoutContext): Promise<string | undefined> {
  const { state } = run;
  if (state.record.origin !== undefined) return state.record.origin;
  const repo = await openUserCheckout(run);
  const readAddress = async (key: string) => {
    const url = await repo.repository.tryRun(['config', '--get', `remote.origin.${key}`]);
    return url && (isRelativePath(url) ? resolve(repo.path, url) : withoutLogin(url));
  };
  const [url, pushUrl] = await settleAll([readAddress('url'), readAddress('pushurl')]);
  if (pushUrl && url) await state.update((record) => (record.pushUrl = pushUrl));
  return url;
}

async function checkOutWorktree(context: RunContext, store: SnapshotStore, { startedAt, isRedone }: StepAttempt) {
  const run = { ...context, origin: inSharedRepository(context.origin) };
  const { state, workspace } = run;
  const repo = await openUserCheckout(run);
  if (isRedone) await removeWorktree(repo, workspace);
  const resolveRef = () => resolveWorktreeRef(run, repo);
  const checkout = await resolveCheckout(run, store, { path: repo.path, startedAt, resolveRef });
  if (selectionOf(state).isExplicit) await deepen(run, repo.path, checkout);
  await fetchMissingFiles(run, repo.path, checkout.head);
  const tip = await repo.withLock(() => addWorktree(repo, workspace, checkout.head, checkout.branch));
  await state.update((record) => (record.checkout = { ...checkout, tip: tip === checkout.head ? undefined : tip }));
  await checkOutFiles(repo, workspace);
  await completeCheckout({ ...run, git: await withoutFilters(run.git, workspace) }, store, {
    ownsConfig: false,
    cache: run.cache,
    baseline: { mayHaveFilters: false, usesUserIgnores: true },
    withLock: (work) => repo.withLock(work),
  });
  await copyIgnoredFiles(run, repo);
}

/** The commit that the launch started from is not its own work, so it never blocks a removal. */
function startingCommits({ checkout }: LaunchRecord): string[] {
  return checkout ? [checkout.head] : [];
}

/**
 * Resets a branch that a script committed to before any agent ran. A resume would otherwise start from those commits.
 */
async function undoScriptCommits({ checkout, workspace }: LaunchRecord, repo: UserRepository): Promise<void> {
  if (checkout?.branch === undefined || workspace?.scriptTip === undefined) return;
  // The last argument makes git change the branch only if it is still where the script left it.
  const update = ['update-ref', `refs/heads/${checkout.branch}`, checkout.tip ?? checkout.head, workspace.scriptTip];
  await repo.withLock(() => repo.repository.runIgnoringFailure(update));
}

async function copyIgnoredFiles(run: Pick<RunContext, 'state' | 'report' | 'workspace'>, repo: UserRepository) {
  const { warn } = run.report;
  const { request } = run.state;
  if (isUntrusted(request)) {
    if (request.include?.length)
      warn('Nothing was copied in: a pull request gets no ignored files unless it is `trusted`.');
    return;
  }
  const { copied, warnings } = await copyIncludes(repo, run.workspace, request.include);
  for (const warning of warnings.slice(0, MAX_COPY_WARNINGS)) warn(warning);
  if (warnings.length > MAX_COPY_WARNINGS) warn(`${warnings.length - MAX_COPY_WARNINGS} more files were not copied.`);
  await updateWorkspace(run, { copied });
}
