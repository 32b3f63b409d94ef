import { join } from 'node:path';
import { messageOf } from '../../contract/failure.ts';
import { isBehindLink } from '../git/folders.ts';
import { splitZ } from '../git/paths.ts';
import type { UserRepository } from './repository.ts';

/** The patterns that `copyIncludes` uses unless it is given others. */
export const defaultIncludes: readonly string[] = Object.freeze(['.env', '.env.local']);

/** The result of `copyIncludes`. */
export interface Copied {
  /** The paths of the copied files, relative to the checkout. */
  copied: string[];
  /** One warning for each file that matched, but could not be copied. */
  warnings: string[];
}

/** Copies the checkout's ignored files that match a pattern, or a line of its `.worktreeinclude`, into a worktree. */
export async function copyIncludes(
  repo: UserRepository,
  worktree: string,
  patterns = defaultIncludes,
): Promise<Copied> {
  const { machine, git } = repo;
  const found = await findIncludes(repo, patterns);
  const tracked = new Set(found.length > 0 ? splitZ(await git.workTree(worktree).run(['ls-files', '-z'])) : []);
  const result: Copied = { copied: [], warnings: [] };
  for (const path of found) {
    const [from, to] = [join(repo.path, path), join(worktree, path)];
    try {
      if (tracked.has(path)) throw new Error('the worktree tracks a file of that name');
      if ((await machine.kindOf(from)) !== 'file') throw new Error('it is a symbolic link or a repository');
      if ((await isBehindLink(machine, worktree, path)) || (await machine.kindOf(to)) === 'link') {
        throw new Error('its path in the worktree is a symbolic link, or behind one');
      }
      await machine.copy(from, to);
      result.copied.push(path);
    } catch (error) {
      result.warnings.push(`${path} was not copied: ${messageOf(error)}.`);
    }
  }
  return result;
}

async function findIncludes(
  { machine, git, repository, path }: UserRepository,
  requested: readonly string[],
): Promise<string[]> {
  const listed = (await machine.read(join(path, '.worktreeinclude')))?.replace(/^\uFEFF/, '').split(/\r?\n/) ?? [];
  const patterns = [
    ...requested,
    ...listed.map((line) => line.trimEnd()).filter((line) => line !== '' && !line.startsWith('#')),
  ];
  if (patterns.length === 0) return [];

  const excludes = patterns.map((pattern) => `--exclude=${pattern}`);
  // node_modules is skipped unless a pattern names it, since packages also contain files called .env.
  const skipped = patterns.some((pattern) => pattern.includes('node_modules'))
    ? /^\.slipway\//
    : /^\.slipway\/|(?:^|\/)node_modules\//;
  const matching = splitZ(await repository.run(['ls-files', '-z', '--others', '--ignored', ...excludes])).filter(
    (file) => !skipped.test(file),
  );
  if (matching.length === 0) return [];
  // With "./", a name that starts with a colon is not read as a pathspec.
  const options = {
    input: matching.map((file) => `./${file}\0`).join(''),
    config: await git.userConfig(path),
  };
  const { output } = await repository.runWithStatus(['check-ignore', '-z', '--stdin'], options);
  return splitZ(output).map((file) => file.slice(2));
}
