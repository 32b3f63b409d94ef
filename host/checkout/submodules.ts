import { join } from 'node:path';
import { LaunchFailure } from '../../contract/failure.ts';
import { inSparseCheckout } from '../../contract/sparse.ts';
import { quoted } from '../../contract/text.ts';
import type { DependencyCache } from '../context/dependency-cache.ts';
import { GitFailure, isCorruption } from '../git/failure.ts';
import { isBehindLink } from '../git/folders.ts';
import type { Repository } from '../git/git.ts';
import { MAX_SUBMODULE_DEPTH } from '../git/listed-submodules.ts';
import { packFolderOf } from '../git/objects.ts';
import { splitZ } from '../git/paths.ts';
import { branchMapping, FETCH, fetchArguments } from '../git/refspecs.ts';
import { objectFormatOf, hasCommit } from '../git/repository.ts';
import { listGitlinks } from '../git/working-tree.ts';
import { SKIP_LFS } from './branch.ts';
import { copyMirror } from './clone.ts';
import { submoduleAccess, type SubmoduleContext } from './submodule-access.ts';

interface Submodule {
  name: string;
  /** Relative to its parent. */
  path: string;
  commit: string;
}

type Visitor = (submodule: Submodule & { folder: string; url: string }) => Promise<unknown>;

/** Wraps a write to a git configuration that other launches share. */
export type WithLock = <T>(work: () => Promise<T>) => Promise<T>;

interface WalkOptions {
  visit: Visitor;
  depth?: number;
  withLock?: WithLock;
}

const OPTIONS = { defaultErrorCode: 'SUBMODULE_FAILED' } as const;
const ANONYMOUS_HINT = 'Only the pull request names it, so it is fetched with no login.';
const HINT = '--no-submodules (submodules: false) launches without submodules.';

/**
 * Checks out the workspace's submodules recursively, and returns their folders. Each is fetched with the host's git
 * configuration, and checked out without it. `git submodule update` does both in one command, so the host's filters and
 * line endings would apply to the files.
 */
export function checkOutSubmodules(run: SubmoduleContext, cache: DependencyCache | undefined, withLock?: WithLock) {
  return walk(run, run.workspace, { visit: (submodule) => checkOutSubmodule(run, cache, submodule), withLock });
}

/** Like `checkOutSubmodules`, with no cache. `supply` may first put a commit that is missing into its submodule. */
export function updateSubmodules(run: SubmoduleContext, supply: Visitor) {
  return walk(run, run.workspace, { visit: (submodule) => checkOutSubmodule(run, undefined, submodule, supply) });
}

/** Whether this launch may read the remote of every submodule that the workspace has already. */
export function canReadSubmodules(run: SubmoduleContext): Promise<boolean> {
  const probe: Visitor = async ({ url }) =>
    run.git.standalone.runRemote(url, ['ls-remote', '--', url, 'HEAD'], await submoduleAccess(run, url));
  return walk(run, run.workspace, { visit: probe }).then(Boolean, (error: unknown) => {
    if (error instanceof GitFailure) return false;
    throw error;
  });
}

async function walk(run: SubmoduleContext, parentFolder: string, options: WalkOptions): Promise<string[]> {
  const { git, machine } = run;
  const { visit, depth = 0, withLock = <T>(work: () => Promise<T>) => work() } = options;
  const parent = git.workTree(parentFolder);
  const hasList = (await machine.kindOf(join(parentFolder, '.gitmodules'))) === 'file';
  const isWanted = inSparseCheckout(depth === 0 ? run.state.request.sparse : undefined);
  const submodules = (hasList ? await listSubmodules(parent) : []).filter(({ path }) => isWanted(path));
  if (submodules.length === 0) return [];
  if (depth >= MAX_SUBMODULE_DEPTH)
    throw submoduleFailed(parentFolder, `has submodules more than ${MAX_SUBMODULE_DEPTH} levels deep.`);

  const pathspecs = submodules.map(({ path }) => `:(literal)${path}`);
  const { ownRemote } = run.state.record;
  const config: Record<string, string> = ownRemote && depth === 0 ? { 'remote.origin.url': ownRemote.url } : {};
  await withLock(() => parent.run(['submodule', '--quiet', 'init', '--', ...pathspecs], { ...OPTIONS, config }));
  const folders = [];
  for (const submodule of submodules) {
    const { name, path } = submodule;
    const setting = (key: string) => parent.tryRun(['config', '--get', `submodule.${name}.${key}`]);
    const url = await setting('url');
    if (url === undefined) throw submoduleFailed(path, 'has no address in .gitmodules.');
    if ((await setting('update')) === 'none') continue;
    // On a file system that ignores case, a symbolic link can take the folder's place, and lead out of the workspace.
    if (await isBehindLink(machine, parentFolder, `${path}/.git`))
      throw submoduleFailed(path, 'lies behind a symbolic link.');
    const folder = join(parentFolder, path);
    await visit({ ...submodule, folder, url });
    folders.push(folder, ...(await walk(run, folder, { visit, depth: depth + 1 })));
  }
  if (depth === 0) await parent.run(['submodule', '--quiet', 'absorbgitdirs', '--', ...pathspecs], OPTIONS);
  return folders;
}

async function listSubmodules(repository: Repository): Promise<Submodule[]> {
  const query = ['config', '-z', '--file', '.gitmodules', '--get-regexp', '^submodule\\..*\\.path$'];
  const names = new Map(
    splitZ((await repository.tryRun(query, OPTIONS)) ?? '').map((entry) => {
      const [, name = '', path = ''] = /^submodule\.(.*)\.path\n([^]*)$/.exec(entry) ?? [];
      return [path, name];
    }),
  );
  return (await listGitlinks(repository)).flatMap(({ path, commit }) => {
    const name = names.get(path);
    return name === undefined ? [] : [{ name, path, commit }];
  });
}

async function checkOutSubmodule(
  run: SubmoduleContext,
  cache: DependencyCache | undefined,
  submodule: Parameters<Visitor>[0],
  supply?: Visitor,
): Promise<void> {
  const { folder, url, path, commit } = submodule;
  const { git, machine } = run;
  const repository = git.workTree(folder);
  const gitDir = join(folder, '.git');
  if (!(await machine.kindOf(join(gitDir, 'config'))) && (await machine.kindOf(gitDir)) !== 'file')
    await git.standalone.run(['init', '--quiet', '--template=', objectFormatOf(commit), folder], OPTIONS);
  const set = (key: string, value: string) => repository.run(['config', '--replace-all', key, value], OPTIONS);
  await set('remote.origin.url', url);
  await set('remote.origin.fetch', '+refs/heads/*:refs/remotes/origin/*');

  const name = `the submodule ${quoted(path)}`;
  const options = await submoduleAccess(run, url);
  try {
    if (supply && !(await hasCommit(repository, commit))) await supply(submodule);
    if (cache && (await machine.kindOf(gitDir)) === 'folder') {
      await cache.withSubmoduleMirror({ url, name, options }, async (mirror) => {
        // A crash may have left a partial copy.
        await machine.remove(packFolderOf(gitDir));
        await copyMirror(machine, mirror, gitDir);
      });
    } else if (!(await hasCommit(repository, commit))) {
      await repository.runRemote(name, fetchArguments('origin', [branchMapping('')]), options);
    }
    if (!(await hasCommit(repository, commit))) await repository.runRemote(name, [...FETCH, 'origin', commit], options);
  } catch (error) {
    if (!(error instanceof GitFailure)) throw error;
    const cause = options.anonymousUrl === undefined ? (error.hint ?? '') : ANONYMOUS_HINT;
    throw LaunchFailure.from({ ...error.toJSON(), hint: `${cause} ${HINT}` });
  }
  try {
    await repository.run(['switch', '--quiet', '--force', '--detach', commit], { ...OPTIONS, ...SKIP_LFS });
  } catch (error) {
    if (isCorruption(error)) await cache?.invalidateSubmodule(url);
    throw error;
  }
}

function submoduleFailed(path: string, problem: string): LaunchFailure {
  return new LaunchFailure('SUBMODULE_FAILED', `The submodule ${quoted(path)} ${problem}`, { hint: HINT });
}
