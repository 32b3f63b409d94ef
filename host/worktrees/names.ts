import { basename, join, resolve } from 'node:path';
import { shortHash } from '../../system/home.ts';

const MAX_SLUG_CHARACTERS = 60;

/**
 * Converts any name to one that is safe as a folder name and as a branch name, even on a case-insensitive file system.
 * The slug of a slug is the same slug.
 */
export function slug(name: string): string {
  const plain = name.normalize('NFKD').replace(/\p{M}/gu, '').toLowerCase();
  const words = (plain.match(/[a-z\d]+/g) ?? []).join('-');
  // If the slug would be empty or lose letters, a hash keeps different names apart.
  if (words !== '' && words.length <= MAX_SLUG_CHARACTERS && !/(?![a-z\d])[\p{L}\p{N}]/u.test(plain)) return words;
  return `${words.slice(0, MAX_SLUG_CHARACTERS - 9)}-${shortHash(name).slice(0, 8)}`.replace(/^-|-(?=-)/g, '');
}

/** The folder that holds a checkout's worktrees. Under a `root`, each checkout has a folder of its own. */
export function worktreesFolder(repo: string, root?: string): string {
  if (root === undefined) return resolve(repo, '.slipway', 'worktrees');
  return resolve(root, `${slug(basename(resolve(repo)))}-${shortHash(resolve(repo)).slice(0, 8)}`);
}

/** The worktree's folder: `<repo>/.slipway/worktrees/<slug>`. */
export function dir(repo: string, name: string): string {
  return join(worktreesFolder(repo), slug(name));
}

/** The worktree's branch: `slipway/<slug>`. */
export function branch(name: string): string {
  return `slipway/${slug(name)}`;
}
