import { join, resolve } from 'node:path';
import { shortHash } from '../../system/home.ts';

const LONGEST = 60;

/** Any name as one that is safe as a folder and as a branch, also where case is ignored. A slug is its own slug. */
export function slug(name: string): string {
  const plain = name.normalize('NFKD').replace(/\p{M}/gu, '').toLowerCase();
  const words = (plain.match(/[a-z\d]+/g) ?? []).join('-');
  // Where letters are lost, a hash keeps two names apart.
  if (words !== '' && words.length <= LONGEST && !/(?![a-z\d])[\p{L}\p{N}]/u.test(plain)) return words;
  return `${words.slice(0, LONGEST - 9)}-${shortHash(name).slice(0, 8)}`.replace(/^-|-(?=-)/g, '');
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
