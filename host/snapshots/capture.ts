import { join } from 'node:path';
import { LaunchFailure, messageOf, toFailure } from '../../contract/failure.ts';
import { isPullRequest, LIMITS } from '../../contract/request.ts';
import type { Snapshot } from '../../contract/result.ts';
import { firstFew } from '../../contract/text.ts';
import { allOf } from '../../system/promises.ts';
import { gitFoldersOf, isBehindLink } from '../git/folders.ts';
import { changedSubmodules } from '../git/inspect.ts';
import { branchSource } from '../context/selection.ts';
import { changedFiles, differences, fromBytes, toBytes, writeWorkingTree } from '../git/working-tree.ts';
import { hasAgentStarted, type SnapshotRecord } from '../records/record.ts';
import { checkoutOf, ownBranch, type Run } from '../context/run-context.ts';
import { readyBaseline, setupChanges, untouchedFiltered, withIndex } from './baseline.ts';
import { bringTree, inStore, pin, SNAPSHOT_REFS, storePath } from './store.ts';

/** The workspace as it is now, as a tree in the host's store, and the folders whose work no tree can hold. It changes nothing there. */
export async function captureTree(run: Run): Promise<{ tree: string; omitted: string[] }> {
  if ((await run.machine.kindOf(run.workspace)) !== 'folder') throw new Error('the workspace is gone.');
  const { index, submodules } = await readyBaseline(run);
  // A pointer to a commit that only the workspace has would be of no use to anyone.
  const changed = await changedSubmodules(run, run.workspace, submodules);
  const except = [...(run.record.workspace?.copied ?? []), ...changed, ...(await untouchedFiltered(run))].map(toBytes);
  const choose = async () => ({ except, also: await addedByAgent(run) });
  const { tree, nested } = await withIndex(run, index, (repository) => writeWorkingTree(repository, choose()));
  if (!/^[\da-f]{40,64}$/.test(tree)) throw new Error('git gave no tree.');
  await bringTree(run, tree);
  return { tree, omitted: [...nested, ...changed] };
}

/** Records the working tree as one commit on `head`, whatever the agent committed, staged or said. */
export async function takeSnapshot(run: Run): Promise<SnapshotRecord> {
  const { head } = checkoutOf(run);
  const { onHost } = run;
  const store = inStore(onHost);
  try {
    const { tree, omitted } = await captureTree(run);
    const ref = `${SNAPSHOT_REFS}/${run.id}/${run.runId}`;
    const standing =
      run.request.executor === 'worktree' ? run.git.checkout(run.workspace).ask(['rev-parse', 'HEAD']) : undefined;
    const [commit, files, tip, published] = await allOf([
      commitAt(run, ref, tree),
      changedFiles(store, head, tree),
      standing,
      lastPublished(run),
    ]);
    const bySetup = await setupChanges(run);
    warn(
      run,
      omitted,
      files.flatMap(({ path }) => (bySetup.has(path) ? [path] : [])),
    );
    const named = omitted.length > 0 ? { omitted: omitted.slice(0, LIMITS.listedFiles) } : {};
    return { commit, ref, repo: storePath(onHost), ...capFiles(files), ...named, tree, tip, published };
  } catch (error) {
    run.signal.throwIfAborted();
    throw notRecorded(run, error);
  }
}

/** Setup runs again at a resume, and may clean or reset. So work that no snapshot holds gets a ref of its own first. */
export async function guardFromSetup(run: Run): Promise<void> {
  const { snapshot, workspace, runs } = run.record;
  // A full disk may have kept any of these from being written.
  if (!snapshot && !workspace?.isUnsaved && !runs.some(hasAgentStarted)) return;
  try {
    const { tree, omitted } = await captureTree(run);
    if (omitted.length > 0) run.warn(`Nothing guards the work in these repositories from setup: ${firstFew(omitted)}.`);
    if (tree === snapshot?.tree) return;
    const ref = `${SNAPSHOT_REFS}/${run.id}/${run.runId}-before-setup`;
    await commitAt(run, ref, tree);
    run.warn(
      `The workspace had changes that no snapshot held. If setup undid them, fetch ${ref} from ${storePath(run.onHost)}.`,
    );
  } catch (error) {
    run.signal.throwIfAborted();
    throw notRecorded(run, error);
  }
}

async function commitAt(run: Run, ref: string, tree: string): Promise<string> {
  const { head } = checkoutOf(run);
  const commit = await inStore(run.onHost).run(['commit-tree', '-p', head, '-m', `Snapshot of ${run.id}`, tree]);
  await pin(run.onHost, ref, commit);
  return commit;
}

function notRecorded(run: Run, error: unknown): LaunchFailure {
  const code = toFailure(error).code === 'DISK_FULL' ? 'DISK_FULL' : 'SNAPSHOT_FAILED';
  return new LaunchFailure(code, `The work could not be recorded: ${messageOf(error)}`, {
    hint: `It is still in ${run.workspace}. Mend the cause, and \`slipway resume ${run.id} -- true\` records it.`,
    output: error instanceof LaunchFailure ? error.output : undefined,
  });
}

/** A push merges from there, or it would take the agent's own pushes for someone else's changes. */
async function lastPublished(run: Run): Promise<string | undefined> {
  if (isPullRequest(run.request)) return undefined;
  const repository = run.git.checkout(run.workspace);
  const { local } = branchSource(ownBranch(run));
  const shared = await repository.ask(['merge-base', 'HEAD', local]);
  if (shared === undefined) return undefined;
  // A commit that the agent pushed, and then amended, is no ancestor of its HEAD any more.
  const pushed = await repository.ask(['rev-list', '--walk-reflogs', '--grep-reflog=^update by push', '-1', local]);
  return pushed && (await repository.ask(['merge-base', '--is-ancestor', pushed, shared])) === undefined
    ? pushed
    : shared;
}

/** Few enough for workflow history, however long the names are. */
export function capFiles(files: Snapshot['files']): Pick<Snapshot, 'files' | 'fileCount'> {
  let room = 32 * 1024;
  return {
    files: files.slice(0, LIMITS.listedFiles).filter(({ path }) => (room -= path.length) >= 0),
    fileCount: files.length,
  };
}

function warn(run: Run, omitted: string[], bySetup: string[]): void {
  if (omitted.length > 0) {
    run.warn(`The snapshot lacks the work in these repositories, so the workspace stays: ${firstFew(omitted)}.`);
  }
  if (bySetup.length > 0) run.warn(`Setup had changed these files before the agent started: ${firstFew(bySetup)}.`);
}

/** Files that the agent's index has beyond `head`. Git tracks those even where they are ignored. */
async function addedByAgent(run: Run): Promise<string[]> {
  const { machine, workspace } = run;
  const folders = await gitFoldersOf(machine, workspace);
  if (!folders || (await machine.kindOf(join(folders.own, 'index'))) !== 'file') return [];
  const agents = inStore(run, { workTree: workspace, env: { GIT_INDEX_FILE: join(folders.own, 'index') } });
  const added = await differences(agents, ['diff-index', '--cached', '--diff-filter=AU', checkoutOf(run).head]).catch(
    () => {
      run.signal.throwIfAborted();
      run.warn("The workspace's index cannot be read, so the snapshot lacks any ignored file that was added by force.");
      return [];
    },
  );
  const present = [];
  for (const { path } of added) {
    const kind = await machine.kindOf(join(workspace, fromBytes(path))).catch(() => undefined);
    if ((kind === 'file' || kind === 'link') && !(await isBehindLink(machine, workspace, fromBytes(path))))
      present.push(path);
  }
  return present;
}
