// A baseline is an index of `head` that only Slipway writes, and each snapshot starts from a copy of it. The agent's
// own index may be locked, or may hide edits, and with an empty index git would read every file again. Snapshots also
// use the store as their git directory, because the workspace's configuration can name programs for git to run.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { RunContext } from '../context/run-context.ts';
import { ignoresCase } from '../git/case-collisions.ts';
import { findFilteredPaths } from '../git/filters.ts';
import { gitFoldersOf } from '../git/folders.ts';
import type { Repository } from '../git/git.ts';
import { lfsFilter } from '../git/lfs.ts';
import { AS_BYTES, splitZ } from '../git/paths.ts';
import { clearSkipBits, listGitlinks, type Gitlink } from '../git/working-tree.ts';
import { checkoutOf } from '../records/run-state.ts';
import { baselineFile, type BaselineContext } from './baseline-files.ts';
import { rememberFilteredFiles } from './filtered-files.ts';
import { skipOutsideFolders } from './sparse-baseline.ts';
import type { SnapshotStore } from './store.ts';

export interface BaselineOptions {
  /**
   * Whether someone else wrote the repository's configuration, so that filters other than LFS may have written files.
   */
  mayHaveFilters: boolean;
  /** Whether the user's global ignore file applies to the workspace. */
  usesUserIgnores: boolean;
}

/** Git reads a file again if it was written in the same second as the index. */
const RACY_INDEX_MS = 1100;
const REFRESH = ['update-index', '-q', '--ignore-submodules', '--refresh', '--force-write-index'];

/** Saves the index of a fresh checkout, before any script or agent has run. */
export async function saveBaseline(run: BaselineContext, options: BaselineOptions): Promise<void> {
  const { git, machine, workspace } = run;
  await machine.remove(join(run.location.scratch, 'baseline'));
  const index = join((await gitFoldersOf(machine, workspace))?.gitDir ?? '', 'index');
  if (await machine.kindOf(index)) await machine.copy(index, baselineFile(run, 'checked-out'));

  if (options.mayHaveFilters) {
    const repository = git.workTree(workspace);
    const listFiles = async () => splitZ(await repository.run(['ls-files', '-z'], AS_BYTES));
    await rememberFilteredFiles(run, repository, await findFilteredPaths(repository, listFiles));
  }
  if (options.usesUserIgnores) {
    const ignored = await machine.read((await git.userConfig(workspace))['core.excludesFile']);
    if (ignored !== undefined) await machine.write(baselineFile(run, 'ignored'), ignored);
  }
}

/** Runs git on the workspace's files, with the store as its git directory, and with a temporary copy of `index`, or an empty one. */
export async function withIndexCopy<T>(
  run: BaselineContext,
  store: SnapshotStore,
  index: string | undefined,
  use: (repository: Repository, copy: string) => Promise<T>,
  moreConfig: Record<string, string> = {},
): Promise<T> {
  const { machine, workspace } = run;
  const copy = join(run.location.scratch, 'baseline', `copy-${crypto.randomUUID()}`);
  const exclude = join((await gitFoldersOf(machine, workspace))?.common ?? '/', 'info/exclude');
  const excludes = [baselineFile(run, 'ignored'), exclude].map(async (file) =>
    (await machine.kindOf(file)) === 'file' ? machine.read(file) : '',
  );
  const config = {
    ...moreConfig,
    ...(await lfsFilter(machine)),
    'core.excludesFile': `${copy}.ignored`,
    'core.ignoreCase': String(await ignoresCase(machine, workspace)),
  };
  try {
    await machine.write(`${copy}.ignored`, (await Promise.all(excludes)).join('\n'));
    // The copy keeps the index's modification time, from which git knows which files to read again.
    if (index !== undefined && (await machine.kindOf(index))) await machine.copy(index, copy);
    return await use(store.staging.with({ workTree: workspace, env: { GIT_INDEX_FILE: copy }, config }), copy);
  } finally {
    await Promise.all([copy, `${copy}.ignored`].map((file) => machine.remove(file)));
  }
}

/** Builds the baseline at the first call. Returns the path of its index, and the submodules of `head`. */
export function ensureBaseline(run: BaselineContext, store: SnapshotStore) {
  const { machine } = run;
  const [index, submoduleList] = [baselineFile(run, 'index'), baselineFile(run, 'submodules')];
  return store.withLock(index, async () => {
    // Each time, because the store may have been deleted or repaired since the baseline was built.
    await store.saveHead();
    if (!(await machine.kindOf(index))) {
      await withIndexCopy(run, store, baselineFile(run, 'checked-out'), async (repository, copy) => {
        await repository.run(['read-tree', '--reset', checkoutOf(run.state).head]);
        const { sparse } = run.state.request;
        const isFromCheckout = await machine.kindOf(baselineFile(run, 'checked-out'));
        // A prepare script may have made a sparse checkout, which the agent can widen.
        if (!sparse) await clearSkipBits(repository);
        else if (!isFromCheckout) await skipOutsideFolders(repository, sparse);
        // Without the checkout's file times, every file would count as changed, also against the size limit.
        if (!isFromCheckout) await repository.runWithStatus(REFRESH);
        await machine.write(submoduleList, JSON.stringify(await listGitlinks(repository)));
        await machine.move(copy, index);
      });
    }
    const submodules = JSON.parse((await machine.read(submoduleList)) || '[]') as Gitlink[];
    return { index, submodules };
  });
}

/** Makes the next snapshot build the baseline from `head` alone. A power cut may have damaged its indexes. */
export async function discardBaselineIndexes(run: BaselineContext): Promise<void> {
  for (const name of ['index', 'checked-out'] as const) await run.machine.remove(baselineFile(run, name));
}

/**
 * Does the slow part of a snapshot while the agent works. If it fails, the snapshot tries again, and reports the error.
 */
export async function prepareSnapshot(
  run: BaselineContext & Pick<RunContext, 'signal'>,
  store: SnapshotStore,
  agentEnded: AbortSignal,
): Promise<void> {
  try {
    const { index } = await ensureBaseline(run, store);
    await sleep(RACY_INDEX_MS, undefined, { signal: agentEnded });
    await withIndexCopy(run, store, index, async (repository, copy) => {
      // The agent may have made a tracked file huge, and only the snapshot itself has a deadline.
      await repository.runWithStatus(REFRESH, { signal: AbortSignal.any([run.signal, agentEnded]) });
      await run.machine.move(copy, index);
    });
  } catch {
    run.signal.throwIfAborted();
  }
}
