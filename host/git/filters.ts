import { splitZ, type Repository } from './git.ts';
import { gitQuoted } from './settings.ts';

/** The filters other than LFS that a repository's own configuration has, such as git-crypt. */
async function otherFilters(repository: Repository): Promise<string[]> {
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

/** Those of `paths` that one of the repository's other filters manages. */
export async function findFilteredPaths(
  repository: Repository,
  paths: () => Promise<string[]> | string[],
): Promise<string[]> {
  const filters = await otherFilters(repository);
  if (filters.length === 0) return [];
  const input = (await paths()).map((path) => `${path}\0`).join('');
  const answers = await repository.run(['check-attr', '-z', '--stdin', 'filter'], { input });
  return [...answers.matchAll(/([^\0]+)\0filter\0([^\0]*)\0/g)].flatMap(([, path = '', name = '']) =>
    filters.includes(name) ? [path] : [],
  );
}

/** The id of each file's bytes as they are on disk. */
export async function rawHashes(repository: Repository, paths: string[]): Promise<[path: string, hash: string][]> {
  if (paths.length === 0) return [];
  const input = paths.map((path) => `${gitQuoted(path)}\n`).join('');
  const hashes = (await repository.run(['hash-object', '--no-filters', '--stdin-paths'], { input })).split('\n');
  return paths.map((path, index) => [path, hashes[index] ?? '']);
}
