import { LaunchFailure, messageOf, toFailure } from '../../contract/failure.ts';
import { isPullRequest, LIMITS } from '../../contract/request.ts';
import type { Snapshot } from '../../contract/result.ts';
import { firstFew } from '../../contract/text.ts';
import { settleAll } from '../../system/promises.ts';
import type { RunContext } from '../context/run-context.ts';
import { isAncestor } from '../git/git.ts';
import { branchMapping } from '../git/refspecs.ts';
import { changedFiles } from '../git/working-tree.ts';
import { hasAgentStarted, type SnapshotRecord } from '../records/record.ts';
import { checkoutOf, pushBranchOf, userCheckoutOf, type RunState } from '../records/run-state.ts';
import type { BaselineContext } from './baseline.ts';
import { captureTree, type CaptureContext } from './capture.ts';
import { readSetupChanges } from './setup-changes.ts';
import type { SnapshotStore } from './store.ts';
import { SNAPSHOT_REFS } from './store-repository.ts';

/** The budget for the paths in one file list, which goes into workflow history. */
const MAX_LISTED_CHARACTERS = 32 * 1024;

/**
 * Records the working tree as one commit on `head`, whatever the agent committed, staged or claimed. It does not change
 * the workspace or the launch's record, so it works at any time during a run.
 */
export async function takeSnapshot(run: CaptureContext, store: SnapshotStore): Promise<SnapshotRecord> {
  const { state, report } = run;
  const { head } = checkoutOf(state);
  return withSnapshotErrors(run, async () => {
    const { tree, omitted } = await captureTree(run, store);
    const ref = `${SNAPSHOT_REFS}/${state.id}/${state.runId}`;
    const isWorktree = userCheckoutOf(state.request) !== undefined;
    const [commit, files, tip, published] = await settleAll([
      commitTree(state, store, ref, tree),
      changedFiles(store.onHost.repository, head, tree),
      isWorktree ? run.git.workTree(run.workspace).tryRun(['rev-parse', 'HEAD']) : undefined,
      findLastPublished(run),
    ]);
    if (omitted.length > 0)
      report.warn(`The snapshot lacks the work in these repositories, so the workspace stays: ${firstFew(omitted)}.`);
    const setupChanges = await readSetupChanges(run);
    const bySetup = files.flatMap(({ path }) => (setupChanges.has(path) ? [path] : []));
    if (bySetup.length > 0)
      report.warn(`Setup had changed these files before the agent started: ${firstFew(bySetup)}.`);
    const omissions = omitted.length > 0 ? { omitted: omitted.slice(0, LIMITS.listedFiles) } : {};
    return { commit, ref, repo: store.onHost.gitDir, ...capFiles(files), ...omissions, tree, tip, published };
  });
}

/** On a resume, setup runs again, and it may clean or reset. So work that no snapshot holds is saved under a ref first. */
export async function saveWorkBeforeSetup(run: CaptureContext, store: SnapshotStore): Promise<void> {
  const { state, report } = run;
  const { snapshot, workspace, runs } = state.record;
  // Any one of these shows that an agent has run. A full disk may have kept the others from being written.
  if (!snapshot && !workspace?.isUnsaved && !runs.some(hasAgentStarted)) return;
  await withSnapshotErrors(run, async () => {
    const { tree, omitted } = await captureTree(run, store);
    if (omitted.length > 0)
      report.warn(`Nothing guards the work in these repositories from setup: ${firstFew(omitted)}.`);
    if (tree === snapshot?.tree) return;
    const ref = `${SNAPSHOT_REFS}/${state.id}/${state.runId}-before-setup`;
    await commitTree(state, store, ref, tree);
    report.warn(
      `The workspace had changes that no snapshot held. If setup undid them, fetch ${ref} from ${store.onHost.gitDir}.`,
    );
  });
}

/** Shortens a file list so that it fits in workflow history, however long the names are. */
export function capFiles(files: Snapshot['files']): Pick<Snapshot, 'files' | 'fileCount'> {
  let remaining = MAX_LISTED_CHARACTERS;
  return {
    files: files.slice(0, LIMITS.listedFiles).filter(({ path }) => (remaining -= path.length) >= 0),
    fileCount: files.length,
  };
}

async function commitTree(state: RunState, { onHost }: SnapshotStore, ref: string, tree: string): Promise<string> {
  const { head } = checkoutOf(state);
  const commit = await onHost.repository.run(['commit-tree', '-p', head, '-m', `Snapshot of ${state.id}`, tree]);
  await onHost.pin(ref, commit);
  return commit;
}

async function withSnapshotErrors<T>(run: Pick<RunContext, 'state' | 'workspace' | 'signal'>, work: () => Promise<T>) {
  try {
    return await work();
  } catch (error) {
    run.signal.throwIfAborted();
    const code = toFailure(error).code === 'DISK_FULL' ? 'DISK_FULL' : 'SNAPSHOT_FAILED';
    throw new LaunchFailure(code, `The work could not be recorded: ${messageOf(error)}`, {
      hint: `It is still in ${run.workspace}. Fix the cause, then run \`slipway resume ${run.state.id} -- true\` to record it.`,
      output: error instanceof LaunchFailure ? error.output : undefined,
    });
  }
}

/**
 * The latest commit of origin's branch that the agent has pushed or pulled. `push` uses it as the merge base, or it
 * would mistake the agent's own pushes for someone else's changes.
 */
async function findLastPublished({ state, git, workspace }: BaselineContext): Promise<string | undefined> {
  if (isPullRequest(state.request)) return undefined;
  const repository = git.workTree(workspace);
  const { local } = branchMapping(pushBranchOf(state));
  const shared = await repository.tryRun(['merge-base', 'HEAD', local]);
  if (shared === undefined) return undefined;
  // A commit that the agent pushed and then amended is no longer an ancestor of its HEAD. The reflog still has it.
  const pushed = await repository.tryRun(['rev-list', '--walk-reflogs', '--grep-reflog=^update by push', '-1', local]);
  return pushed && !(await isAncestor(repository, pushed, shared)) ? pushed : shared;
}
