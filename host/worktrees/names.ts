import { join, resolve } from 'node:path';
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

export function worktreesFolder(repo: string): string {
  return resolve(repo, '.slipway', 'worktrees');
}

/** The worktree's folder: `<repo>/.slipway/worktrees/<slug>`. */
export function dir(repo: string, name: string): string {
  return join(worktreesFolder(repo), slug(name));
}

/** The worktree's branch: `slipway/<slug>`. */
export function branch(name: string): string {
  return `slipway/${slug(name)}`;
}
