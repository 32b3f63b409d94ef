import { splitZ, type Repository } from './git.ts';
import { gitQuoted } from './settings.ts';

/** The names of the filters in a repository's own configuration, such as git-crypt, other than LFS. */
async function listNonLfsFilters(repository: Repository): Promise<string[]> {
  const keys = await repository.tryRun([
    'config',
    '-z',
    '--name-only',
    '--get-regexp',
    '^filter\\..*\\.(clean|smudge|process)$',
  ]);
  const names = splitZ(keys ?? '').map((key) => key.replace(/^filter\.|\.\w+$/g, ''));
  return [...new Set(names)].filter((name) => name !== 'lfs');
}

/** Returns those of `paths` to which a filter other than LFS applies. */
export async function findFilteredPaths(
  repository: Repository,
  paths: () => Promise<string[]> | string[],
): Promise<string[]> {
  const filters = await listNonLfsFilters(repository);
  if (filters.length === 0) return [];
  const input = (await paths()).map((path) => `${path}\0`).join('');
  const attributes = await repository.run(['check-attr', '-z', '--stdin', 'filter'], { input });
  return [...attributes.matchAll(/([^\0]+)\0filter\0([^\0]*)\0/g)].flatMap(([, path = '', name = '']) =>
    filters.includes(name) ? [path] : [],
  );
}

/** The object id of each file as it is on disk, with no filter applied. */
export async function rawHashes(repository: Repository, paths: string[]): Promise<[path: string, hash: string][]> {
  if (paths.length === 0) return [];
  const input = paths.map((path) => `${gitQuoted(path)}\n`).join('');
  const hashes = (await repository.run(['hash-object', '--no-filters', '--stdin-paths'], { input })).split('\n');
  return paths.map((path, index) => [path, hashes[index] ?? '']);
}
