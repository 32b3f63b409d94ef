import { resolve } from 'node:path';
import { LaunchFailure } from '../../contract/failure.ts';
import { onForge } from '../../contract/forge.ts';
import { branchOfBase } from '../../contract/refs.ts';
import { isRelativePath, localPath, withoutUser } from '../../contract/repo.ts';
import { isPullRequest } from '../../contract/request.ts';
import type { Base } from '../../contract/result.ts';
import { allOf } from '../../system/promises.ts';
import { baseNotFound } from '../checkout/base.ts';
import { deepen, fetchMissingFiles } from '../checkout/deepen.ts';
import { readRefs } from '../git/git.ts';
import { hasUncommittedWork } from '../git/inspect.ts';
import { lookAtOrigin, settleCheckout, type Sighting } from '../checkout/resolve.ts';
import { selectionOf } from '../context/selection.ts';
import { markWorkspace, type Run } from '../context/run-context.ts';
import { fillWorkspace } from '../checkout/complete.ts';
import {
  addWorktree,
  checkOutFiles,
  commitUncommitted,
  requireFreeName,
  reserveFolder,
  uncommittedWarning,
} from '../worktrees/add.ts';
import { copyIncludes } from '../worktrees/includes.ts';
import { branch, dir } from '../worktrees/names.ts';
import { dropBranch, dropWorktree, objectionTo } from '../worktrees/remove.ts';
import { currentBranch, headOf, listAll, openRepository, type UserRepository } from '../worktrees/repository.ts';
import type { Executor } from './provider.ts';

/** A linked worktree of a checkout that is already on the worker's host. */
export const worktree: Executor = {
  async origin(run) {
    if (run.record.origin !== undefined) return run.record.origin;
    const repo = await open(run);
    const address = async (key: string) => {
      const url = await repo.repository.ask(['config', '--get', `remote.origin.${key}`]);
      // The user of a web address may be a token.
      return url && (isRelativePath(url) ? resolve(repo.path, url) : onForge(url) ? withoutUser(url) : url);
    };
    const [url, pushUrl] = await allOf([address('url'), address('pushurl')]);
    if (pushUrl && url) await run.update((record) => (record.pushUrl = pushUrl));
    return url;
  },

  async reserve(run) {
    const repo = await open(run);
    await headOf(repo);
    const path = dir(repo.path, run.id);
    // Two ids can have one slug, so the folder is taken in the same turn in which it is found free.
    await repo.inTurn(async () => {
      await requireFreeName(repo, run.id, !run.request.detach);
      await markWorkspace(run, { path, state: 'claimed' });
      await reserveFolder(repo, path);
    });
    return path;
  },

  async holdsCheckout(run) {
    const repo = await open(run);
    return (await repo.inTurn(() => listAll(repo))).some(({ path, isMissing }) => path === run.workspace && !isMissing);
  },

  async empty(run) {
    const repo = await open(run);
    await dropWorktree(repo, run.workspace);
    await undoScripts(run, repo);
    await reserveFolder(repo, run.workspace);
  },

  async clone(run) {
    const repo = await open(run);
    const { base, defaultBranch, dirty } = run.request;
    const name =
      run.record.checkout?.base.branch ?? branchOfBase(base ?? defaultBranch ?? (await currentBranch(repo)) ?? 'HEAD');
    await run.update((_, own) => (own.base = name));
    if (!dirty && (await hasUncommittedWork(repo, repo.path))) run.warn(uncommittedWarning(repo));
  },

  async checkOut(run, { startedAt, isRedone }) {
    const repo = await open(run);
    const { workspace } = run;
    if (isRedone) await dropWorktree(repo, workspace);
    const checkout = await settleCheckout(run, repo.path, startedAt, () => repo.inTurn(() => look(run, repo)));
    const tip = await repo.inTurn(async () => {
      if (selectionOf(run.id, run.request).isChosen) await deepen(run, repo.path, checkout);
      await fetchMissingFiles(run, repo.path, checkout.head);
      return addWorktree(repo, workspace, checkout.head, checkout.branch);
    });
    await run.update((record) => (record.checkout = { ...checkout, tip: tip === checkout.head ? undefined : tip }));
    await checkOutFiles(repo, workspace);
    await fillWorkspace(run, { ownsConfig: false, inTurn: (work) => repo.inTurn(work) });
    await include(run, repo);
  },

  async objection(run, isHeadTaken) {
    const repo = await openIfThere(run);
    const taken = isHeadTaken ? await run.git.checkout(run.workspace).ask(['rev-parse', 'HEAD']) : undefined;
    return repo?.inTurn(() => objectionTo(repo, run.workspace, [...known(run), ...(taken ? [taken] : [])]));
  },

  async destroy(run, force) {
    const repo = await openIfThere(run);
    if (!repo) {
      await run.machine.remove(run.workspace);
      return false;
    }
    await dropWorktree(repo, run.workspace);
    await undoScripts(run, repo);
    const name = run.record.checkout?.branch;
    return name !== undefined && dropBranch(repo, name, { force, known: known(run) });
  },
};

function open(run: Run): Promise<UserRepository> {
  return openRepository(run, localPath(run.request.repo) ?? run.request.repo);
}

/** A launch can still be removed after its repository has been. */
function openIfThere(run: Run): Promise<UserRepository | undefined> {
  return open(run).catch((error: unknown) => {
    if (error instanceof LaunchFailure && error.code === 'NOT_A_REPOSITORY') return undefined;
    throw error;
  });
}

/** The commit that the launch started from is not its work. */
function known({ record }: Run): string[] {
  return record.checkout ? [record.checkout.head] : [];
}

/** Commits that setup made where no agent has worked would pass for work, and a resume would go on from them. */
async function undoScripts({ record }: Run, repo: UserRepository): Promise<void> {
  const { checkout, workspace } = record;
  if (checkout?.branch === undefined || workspace?.scriptTip === undefined) return;
  const ref = `refs/heads/${checkout.branch}`;
  // Only if the branch still stands where the script left it.
  const update = ['update-ref', ref, checkout.tip ?? checkout.head, workspace.scriptTip];
  await repo.inTurn(() => repo.repository.ask(update));
}

/** A selection and its base come from origin. Without one the launch starts from the checkout, and needs no origin. */
async function look(run: Run, repo: UserRepository): Promise<Sighting> {
  const { request, own, record } = run;
  const name = own.base ?? '';
  const given = request.base ?? request.defaultBranch;
  const selection = selectionOf(run.id, request);
  const ref = `refs/heads/${name}`;
  const commit = name === 'HEAD' ? await headOf(repo) : (await readRefs(repo.repository, [ref])).get(ref);
  const here: Base | undefined =
    commit === undefined ? undefined : { ref: name === 'HEAD' ? commit : name, branch: name, commit };

  const namesOrigin = /^(?:refs\/remotes\/)?origin\//.test(given ?? '');
  const hasOrigin = (await repo.repository.ask(['config', '--get', 'remote.origin.url'])) !== undefined;
  if (selection.isChosen && !hasOrigin) {
    throw new LaunchFailure(
      'REF_NOT_FOUND',
      `${repo.path} has no remote named origin to fetch ${selection.description} from.`,
      {
        hint: 'To start from a local branch, name it with --base.',
      },
    );
  }
  const asksOrigin = hasOrigin && (selection.isChosen || namesOrigin || !here);
  const origin = asksOrigin ? await lookAtOrigin(run, repo.repository, name, selection) : undefined;
  const base = origin?.base ?? (namesOrigin ? undefined : here);
  if (!base) throw baseNotFound(request.repo, given ?? name);

  const sighting = { base, branch: request.detach ? undefined : branch(run.id) };
  if (!request.dirty || record.checkout)
    return { ...sighting, head: selection.isChosen ? origin?.selected : base.commit };
  const { commit: head, warnings } = await commitUncommitted(repo);
  warnings.forEach((warning) => {
    run.warn(warning);
  });
  return { ...sighting, head };
}

async function include(run: Run, repo: UserRepository): Promise<void> {
  const { trusted, include: patterns } = run.request;
  if (isPullRequest(run.request) && !trusted) {
    if (patterns?.length)
      run.warn('Nothing was copied in: a pull request gets no ignored files unless it is `trusted`.');
    return;
  }
  const { copied, warnings } = await copyIncludes(repo, run.workspace, patterns);
  for (const warning of warnings.slice(0, 20)) run.warn(warning);
  if (warnings.length > 20) run.warn(`${warnings.length - 20} more files were not copied.`);
  await markWorkspace(run, { copied });
}
