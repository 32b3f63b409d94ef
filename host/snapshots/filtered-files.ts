// A snapshot runs no filter but LFS. So a file that another filter has written, such as one that git-crypt has
// decrypted, differs from `head` although nobody edited it. The hashes of such files are saved, and while a file still
// has its hash, snapshots keep the version that `head` has.
import { join } from 'node:path';
import { settleAll } from '../../system/promises.ts';
import type { WorkspaceTools } from '../context/run-context.ts';
import { rawDiff } from '../git/diff.ts';
import { rawHashes, readFilterAttributes } from '../git/filters.ts';
import { gitFoldersOf } from '../git/folders.ts';
import type { Repository } from '../git/git.ts';
import { fromBytes, toBytes } from '../git/paths.ts';
import { baselineFile, type BaselineContext } from './baseline-files.ts';
import type { SnapshotStore } from './store.ts';

/** Saves the hashes of files, given as bytes, that a filter has just written. */
export async function rememberFilteredFiles(run: BaselineContext, repository: Repository, paths: string[]) {
  const hashes = await rawHashes(repository, await regularFiles(run, paths.map(fromBytes)));
  const all = new Map([...(await readHashes(run)), ...hashes]);
  await run.machine.write(baselineFile(run, 'filtered'), JSON.stringify([...all]));
}

/** The files that a filter wrote at checkout or during setup, and that are unchanged since. Needs the baseline. */
export async function untouchedFilteredFiles(run: BaselineContext, store: SnapshotStore): Promise<string[]> {
  const saved = await readHashes(run);
  if (saved.size === 0) return [];
  const env = { GIT_INDEX_FILE: baselineFile(run, 'index') };
  const repository = store.staging.with({ workTree: run.workspace, env });
  const [now, changes] = await settleAll([
    rawHashes(repository, await regularFiles(run, [...saved.keys()])),
    rawDiff(repository, ['diff-files', '--ignore-submodules']),
  ]);
  const withNewMode = new Set(changes.filter(({ mode, before }) => mode !== before.mode).map(({ path }) => path));
  return now.flatMap(([path, hash]) => (saved.get(path) === hash && !withNewMode.has(toBytes(path)) ? [path] : []));
}

/**
 * Those of `paths` that such a filter has written, or that the attributes put under one, in the workspace or at `head`.
 * Whether that filter is configured does not matter, because an agent can change the configuration. Needs the baseline.
 */
export async function pathsUnderFilter(run: BaselineContext, store: SnapshotStore, paths: string[]): Promise<string[]> {
  if (paths.length === 0) return [];
  const { machine, workspace } = run;
  const localAttributes = join((await gitFoldersOf(machine, workspace))?.common ?? '/', 'info/attributes');
  const repository = store.staging.with({
    workTree: workspace,
    env: { GIT_INDEX_FILE: baselineFile(run, 'index') },
    config: (await machine.kindOf(localAttributes)) === 'file' ? { 'core.attributesFile': localAttributes } : {},
  });
  const [written, ...found] = await settleAll([
    readHashes(run),
    readFilterAttributes(repository, paths),
    readFilterAttributes(repository, paths, ['--cached']),
  ]);
  const named = new Set(found.flat().map(({ path }) => path));
  return paths.filter((path) => named.has(path) || written.has(fromBytes(path)));
}

async function readHashes(run: BaselineContext): Promise<Map<string, string>> {
  const saved = (await run.machine.read(baselineFile(run, 'filtered'))) || '[]';
  return new Map(JSON.parse(saved) as [path: string, hash: string][]);
}

async function regularFiles({ machine, workspace }: WorkspaceTools, paths: string[]): Promise<string[]> {
  const kinds = await Promise.all(paths.map((path) => machine.kindOf(join(workspace, path))));
  return paths.filter((_, index) => kinds[index] === 'file');
}
