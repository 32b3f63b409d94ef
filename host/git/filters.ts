import type { ConfigEntry } from '../env/git-config.ts';
import type { Git, Repository } from './git.ts';
import { AS_BYTES, joinZ, splitZ, toBytes } from './paths.ts';
import { gitQuoted } from './settings.ts';

/** The names of the filters in a repository's own configuration, such as git-crypt, other than LFS. */
export async function listNonLfsFilters(repository: Repository): Promise<string[]> {
  const query = ['config', '-z', '--name-only', '--get-regexp', '^filter\\..*\\.(clean|smudge|process)$'];
  const names = splitZ((await repository.tryRun(query)) ?? '').map((key) => key.replace(/^filter\.|\.\w+$/g, ''));
  return [...new Set(names)].filter((name) => name !== 'lfs');
}

/** Those of `paths`, as bytes, that a filter in the repository's own configuration applies to, other than LFS. */
export async function findFilteredPaths(repository: Repository, paths: () => Promise<string[]> | string[]) {
  const filters = (await listNonLfsFilters(repository)).map(toBytes);
  if (filters.length === 0) return [];
  const attributes = await readFilterAttributes(repository, await paths());
  return attributes.flatMap(({ path, filter }) => (filters.includes(filter) ? [path] : []));
}

/** The filter other than LFS that the attributes name for each of these paths, if they name one. Paths are bytes. */
export async function readFilterAttributes(repository: Repository, paths: string[], flags: string[] = []) {
  if (paths.length === 0) return [];
  const options = { ...AS_BYTES, input: joinZ(paths) };
  const attributes = await repository.run(['check-attr', ...flags, '-z', '--stdin', 'filter'], options);
  return [...attributes.matchAll(/([^\0]+)\0filter\0([^\0]*)\0/g)].flatMap(([, path = '', filter = '']) =>
    ['unspecified', 'unset', 'set', '', 'lfs'].includes(filter) ? [] : [{ path, filter }],
  );
}

/** The settings that turn these filters off. */
export function disableFilters(names: string[]): ConfigEntry[] {
  const values = { clean: '', smudge: '', process: '', required: 'false' };
  return names.flatMap((name) =>
    Object.entries(values).map(([key, value]): ConfigEntry => [`filter.${name}.${key}`, value]),
  );
}

/** A git that runs none of the filters in a checkout's configuration. A call's own `config` can still turn on LFS. */
export async function withoutFilters(git: Git, checkout: string): Promise<Git> {
  return git.with({ configEntries: disableFilters(['lfs', ...(await listNonLfsFilters(git.workTree(checkout)))]) });
}

/** The object id of each file as it is on disk, with no filter applied. */
export async function rawHashes(repository: Repository, paths: string[]): Promise<[path: string, hash: string][]> {
  if (paths.length === 0) return [];
  const input = paths.map((path) => `${gitQuoted(path)}\n`).join('');
  const hashes = (await repository.run(['hash-object', '--no-filters', '--stdin-paths'], { input })).split('\n');
  return paths.map((path, index) => [path, hashes[index] ?? '']);
}
