/** A ref of the remote, and the local ref that it is fetched into. */
export interface RefMapping {
  remote: string;
  local: string;
}

/** A fetch that shows its progress, and changes only the refs that it names. */
export const FETCH = ['fetch', '--progress', '--no-tags', '--no-write-fetch-head'];

/** A branch of origin, and its remote-tracking ref. */
export function branchMapping(branch: string): RefMapping {
  return { remote: `refs/heads/${branch}`, local: `refs/remotes/origin/${branch}` };
}

export function tagMapping(tag: string): RefMapping {
  return { remote: `refs/tags/${tag}`, local: `refs/tags/${tag}` };
}

/** The arguments of a fetch that leaves each local ref equal to the remote's, or deletes it if the remote has none. */
export function fetchArguments(remote: string, mappings: RefMapping[], flags: string[] = []): string[] {
  const refspecs = new Set(mappings.map(refspecOf));
  return [...FETCH, '--prune', '--update-shallow', '--refmap=', ...flags, '--', remote, ...refspecs];
}

/**
 * Refs are fetched by pattern. A plain name fails the whole fetch when the ref is missing, may match a tag of that
 * name, and cannot be pruned.
 */
export function refspecOf({ remote, local }: RefMapping): string {
  return `+${remote}*:${local}*`;
}
