import { createHash } from 'node:crypto';
import { isPlainId, SPARE_ID } from '../contract/id.ts';

/** With the hash, a name still fits in the slug of a worktree. */
const MAX_READABLE_CHARACTERS = 38;

/**
 * What stands for a launch in folders, refs, containers and storage keys. It is the id itself if that is plain. Any other
 * name starts with "_", as no plain id does, and ends in a hash of the whole id, so no two ids have the same name.
 */
export function launchName(id: string): string {
  if (isPlainId(id) || SPARE_ID.test(id)) return id;
  const readable = (id.match(/[A-Za-z\d]+/g) ?? []).join('-').slice(0, MAX_READABLE_CHARACTERS).replace(/-$/, '');
  return `_${[readable, createHash('sha256').update(id).digest('hex').slice(0, 20)].filter(Boolean).join('-')}`;
}

/** The branch of a launch that selects none. */
export function generatedBranchOf(launchId: string): string {
  return `slipway/${launchName(launchId)}`;
}
