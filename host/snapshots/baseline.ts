import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { filteredAmong, rawHashes } from '../git/filters.ts';
import { gitFoldersOf } from '../git/folders.ts';
import { splitZ, type Repository } from '../git/git.ts';
import { lfsFilter } from '../git/lfs.ts';
import { listGitlinks } from '../git/working-tree.ts';
import { checkoutOf, type Run } from '../context/run-context.ts';
import { ensureStore, inStore, keepHead } from './store.ts';

/** Git rereads a file that was written in the same second as the index. */
const SAME_SECOND_MS = 1100;

/**
 * A baseline is what a snapshot starts from: an index of `head` that Slipway owns. The agent's own index could hide
 * edits, or be locked; an empty one would have every file read again.
 */
function baselineFile(
  { scratch }: Run,
  name: 'checked-out' | 'index' | 'submodules' | 'setup-changes' | 'filtered' | 'ignored',
) {
  return join(scratch, 'baseline', name);
}

/** Keeps the index of a fresh checkout, before any script or agent has run. */
export async function saveBaseline(run: Run): Promise<void> {
  const { machine } = run;
  await machine.remove(join(run.scratch, 'baseline'));
  const index = join((await gitFoldersOf(machine, run.workspace))?.own ?? '', 'index');
  if (await machine.kindOf(index)) await machine.copy(index, baselineFile(run, 'checked-out'));
  if (run.request.executor !== 'worktree' && run.request.prepare === undefined) return;

  // This repository's configuration is not Slipway's, and its filters have written some files.
  const repository = run.git.checkout(run.workspace);
  const filtered = await filteredAmong(repository, async () => splitZ(await repository.run(['ls-files', '-z'])));
  await machine.write(
    baselineFile(run, 'filtered'),
    JSON.stringify(await rawHashes(repository, await regularFiles(run, filtered))),
  );
  if (run.request.executor !== 'worktree') return;
  const ignored = await machine.read((await run.git.habits(run.workspace))['core.excludesFile']);
  if (ignored !== undefined) await machine.write(baselineFile(run, 'ignored'), ignored);
}

/** The files that a filter wrote at checkout, and that nobody has changed. Read without it, they would look changed. */
export async function untouchedFiltered(run: Run): Promise<string[]> {
  const before = new Map(
    JSON.parse((await run.machine.read(baselineFile(run, 'filtered'))) ?? '[]') as [string, string][],
  );
  const now = await rawHashes(inStore(run, { workTree: run.workspace }), await regularFiles(run, [...before.keys()]));
  return now.flatMap(([path, hash]) => (before.get(path) === hash ? [path] : []));
}

async function regularFiles({ machine, workspace }: Run, paths: string[]): Promise<string[]> {
  const kinds = await Promise.all(paths.map((path) => machine.kindOf(join(workspace, path))));
  return paths.filter((_, index) => kinds[index] === 'file');
}

/** Git on the workspace's files, with the store as its repository and a private copy of `index`. */
export async function withIndex<T>(
  run: Run,
  index: string,
  use: (repository: Repository, copy: string) => Promise<T>,
): Promise<T> {
  const { machine, workspace } = run;
  const copy = join(run.scratch, 'baseline', `copy-${crypto.randomUUID()}`);
  const exclude = join((await gitFoldersOf(machine, workspace))?.common ?? '/', 'info/exclude');
  const excludes = [baselineFile(run, 'ignored'), exclude].map(async (file) =>
    (await machine.kindOf(file)) === 'file' ? machine.read(file) : '',
  );
  const config = { ...(await lfsFilter(machine)), 'core.excludesFile': `${copy}.ignored` };
  try {
    await machine.write(`${copy}.ignored`, (await Promise.all(excludes)).join('\n'));
    // The copy keeps the time, by which git knows which files to read again.
    if (await machine.kindOf(index)) await machine.copy(index, copy);
    return await use(inStore(run, { workTree: workspace, env: { GIT_INDEX_FILE: copy }, config }), copy);
  } finally {
    await Promise.all([copy, `${copy}.ignored`].map((file) => machine.remove(file)));
  }
}

/** Makes the baseline ready, once, and returns its index and the submodules of `head`. */
export function readyBaseline(run: Run) {
  const { machine } = run;
  const [index, list] = [baselineFile(run, 'index'), baselineFile(run, 'submodules')];
  const ready = async () => {
    if (!(await machine.kindOf(index))) {
      await keepHead(run);
      await withIndex(run, baselineFile(run, 'checked-out'), async (repository, copy) => {
        await repository.run(['read-tree', '--reset', checkoutOf(run).head]);
        await machine.write(list, JSON.stringify(await listGitlinks(repository)));
        await machine.move(copy, index);
      });
    }
    return { index, submodules: JSON.parse((await machine.read(list)) ?? '[]') as { path: string; commit: string }[] };
  };
  return run.host.repositories(index, ready, run.signal);
}

/** Does the slow part of a snapshot while the agent works. What fails here is done again, and told of, by the snapshot. */
export async function prepareSnapshot(run: Run, agentEnded: AbortSignal): Promise<void> {
  try {
    const { index } = await readyBaseline(run);
    await sleep(SAME_SECOND_MS, undefined, { signal: agentEnded });
    await withIndex(run, index, async (repository, copy) => {
      await repository.attempt(['update-index', '-q', '--ignore-submodules', '--refresh', '--force-write-index']);
      await run.machine.move(copy, index);
    });
  } catch {
    run.signal.throwIfAborted();
  }
}

/** Notes, once, the files that scripts have changed in a fresh checkout. It must come before the agent starts. */
export async function noteSetupChanges(run: Run): Promise<void> {
  const { own, record, request, machine } = run;
  const list = baselineFile(run, 'setup-changes');
  const hadScripts = own.plan?.setup === true || request.prepare !== undefined;
  if (!own.plan?.checkout || !hadScripts || record.snapshot || (await machine.kindOf(list))) return;
  await ensureStore(run);
  const changes = await withIndex(run, baselineFile(run, 'checked-out'), (repository) =>
    repository.ask(['ls-files', '-z', '--modified', '--others', '--exclude-standard']),
  );
  await machine.write(list, changes ?? '');
}

export async function setupChanges(run: Run): Promise<Set<string>> {
  return new Set(splitZ((await run.machine.read(baselineFile(run, 'setup-changes'))) ?? ''));
}
