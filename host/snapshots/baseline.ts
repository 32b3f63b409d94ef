// A baseline is an index of `head` that only Slipway writes, and each snapshot starts from a copy of it. The agent's own
// index may be locked, or may hide edits, and with an empty index git would read every file again. Snapshots also use
// the store as their git directory, because the workspace's configuration can name programs for git to run.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { RunContext, WorkspaceTools } from '../context/run-context.ts';
import { findFilteredPaths, rawHashes } from '../git/filters.ts';
import { gitFoldersOf } from '../git/folders.ts';
import { splitZ, type Repository } from '../git/git.ts';
import { lfsFilter } from '../git/lfs.ts';
import { listGitlinks } from '../git/working-tree.ts';
import { checkoutOf } from '../records/run-state.ts';
import type { SnapshotStore } from './store.ts';

export type BaselineContext = WorkspaceTools & Pick<RunContext, 'state' | 'location'>;

export interface BaselineOptions {
  /** Whether someone else wrote the repository's configuration, so that filters other than LFS may have written files. */
  mayHaveFilters: boolean;
  /** Whether the user's global ignore file applies to the workspace. */
  usesUserIgnores: boolean;
}

type BaselineFile = 'checked-out' | 'index' | 'submodules' | 'setup-changes' | 'filtered' | 'ignored';

/** Git reads a file again if it was written in the same second as the index. */
const RACY_INDEX_MS = 1100;

export function baselineFile({ location }: Pick<RunContext, 'location'>, name: BaselineFile): string {
  return join(location.scratch, 'baseline', name);
}

/** Saves the index of a fresh checkout, before any script or agent has run. */
export async function saveBaseline(run: BaselineContext, options: BaselineOptions): Promise<void> {
  const { git, machine, workspace } = run;
  await machine.remove(join(run.location.scratch, 'baseline'));
  const index = join((await gitFoldersOf(machine, workspace))?.gitDir ?? '', 'index');
  if (await machine.kindOf(index)) await machine.copy(index, baselineFile(run, 'checked-out'));

  if (options.mayHaveFilters) {
    const repository = git.workTree(workspace);
    const filtered = await findFilteredPaths(repository, async () => splitZ(await repository.run(['ls-files', '-z'])));
    const hashes = await rawHashes(repository, await regularFiles(run, filtered));
    await machine.write(baselineFile(run, 'filtered'), JSON.stringify(hashes));
  }
  if (options.usesUserIgnores) {
    const ignored = await machine.read((await git.userConfig(workspace))['core.excludesFile']);
    if (ignored !== undefined) await machine.write(baselineFile(run, 'ignored'), ignored);
  }
}

/** The files that a filter wrote at checkout, and that are unchanged since. Without the filter they would look modified. */
export async function untouchedFilteredFiles(run: BaselineContext, store: SnapshotStore): Promise<string[]> {
  const saved = (await run.machine.read(baselineFile(run, 'filtered'))) ?? '[]';
  const before = new Map(JSON.parse(saved) as [path: string, hash: string][]);
  const repository = store.staging.with({ workTree: run.workspace });
  const now = await rawHashes(repository, await regularFiles(run, [...before.keys()]));
  return now.flatMap(([path, hash]) => (before.get(path) === hash ? [path] : []));
}

async function regularFiles({ machine, workspace }: WorkspaceTools, paths: string[]): Promise<string[]> {
  const kinds = await Promise.all(paths.map((path) => machine.kindOf(join(workspace, path))));
  return paths.filter((_, index) => kinds[index] === 'file');
}

/** Runs git on the workspace's files, with the store as its git directory, and with a temporary copy of `index`. */
export async function withIndexCopy<T>(
  run: BaselineContext,
  store: SnapshotStore,
  index: string,
  use: (repository: Repository, copy: string) => Promise<T>,
): Promise<T> {
  const { machine, workspace } = run;
  const copy = join(run.location.scratch, 'baseline', `copy-${crypto.randomUUID()}`);
  const exclude = join((await gitFoldersOf(machine, workspace))?.common ?? '/', 'info/exclude');
  const excludes = [baselineFile(run, 'ignored'), exclude].map(async (file) =>
    (await machine.kindOf(file)) === 'file' ? machine.read(file) : '',
  );
  const config = { ...(await lfsFilter(machine)), 'core.excludesFile': `${copy}.ignored` };
  try {
    await machine.write(`${copy}.ignored`, (await Promise.all(excludes)).join('\n'));
    // The copy keeps the index's modification time, from which git knows which files to read again.
    if (await machine.kindOf(index)) await machine.copy(index, copy);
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
    if (!(await machine.kindOf(index))) {
      await store.saveHead();
      await withIndexCopy(run, store, baselineFile(run, 'checked-out'), async (repository, copy) => {
        await repository.run(['read-tree', '--reset', checkoutOf(run.state).head]);
        await machine.write(submoduleList, JSON.stringify(await listGitlinks(repository)));
        await machine.move(copy, index);
      });
    }
    const submodules = JSON.parse((await machine.read(submoduleList)) ?? '[]') as { path: string; commit: string }[];
    return { index, submodules };
  });
}

/** Does the slow part of a snapshot while the agent works. If it fails, the snapshot tries again, and reports the error. */
export async function prepareSnapshot(
  run: BaselineContext & Pick<RunContext, 'signal'>,
  store: SnapshotStore,
  agentEnded: AbortSignal,
): Promise<void> {
  try {
    const { index } = await ensureBaseline(run, store);
    await sleep(RACY_INDEX_MS, undefined, { signal: agentEnded });
    await withIndexCopy(run, store, index, async (repository, copy) => {
      await repository.runWithStatus(['update-index', '-q', '--ignore-submodules', '--refresh', '--force-write-index']);
      await run.machine.move(copy, index);
    });
  } catch {
    run.signal.throwIfAborted();
  }
}
