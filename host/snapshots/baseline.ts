import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { gitFoldersOf } from '../git/folders.ts';
import { splitZ, type Repository } from '../git/git.ts';
import { lfsFilter } from '../git/lfs.ts';
import { listGitlinks } from '../git/working-tree.ts';
import { checkoutOf, type Run } from '../runs/run.ts';
import { ensureStore, inStore, keepHead } from './store.ts';

/** Git rereads a file that was written in the same second as the index. */
const SAME_SECOND_MS = 1100;

/**
 * A baseline is what a snapshot starts from: an index of `head` that Slipway owns. The agent's own index could hide
 * edits, or be locked; an empty one would have every file read again.
 */
function baselineFile({ scratch }: Run, name: 'checked-out' | 'index' | 'submodules' | 'setup-changes') {
  return join(scratch, 'baseline', name);
}

/** Keeps the index of a fresh checkout, before any script or agent has run. */
export async function saveBaseline(run: Run): Promise<void> {
  const { machine } = run;
  await machine.remove(join(run.scratch, 'baseline'));
  const index = join((await gitFoldersOf(machine, run.workspace))?.own ?? '', 'index');
  if (await machine.kindOf(index)) await machine.copy(index, baselineFile(run, 'checked-out'));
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
  const config = {
    ...(await lfsFilter(machine)),
    ...((await machine.kindOf(exclude)) === 'file' && { 'core.excludesFile': exclude }),
  };
  try {
    // The copy keeps the time, by which git knows which files to read again.
    if (await machine.kindOf(index)) await machine.copy(index, copy);
    else await machine.makeFolder(join(run.scratch, 'baseline'));
    return await use(inStore(run, { workTree: workspace, env: { GIT_INDEX_FILE: copy }, config }), copy);
  } finally {
    await machine.remove(copy);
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
