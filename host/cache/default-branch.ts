import { join } from 'node:path';
import { settleAll } from '../../system/promises.ts';
import type { Git, GitTools } from '../git/git.ts';
import type { RefMapping } from '../git/refspecs.ts';

const HEAD: RefMapping = { remote: 'HEAD', local: 'refs/slipway/HEAD' };

/**
 * The refs that a fetch must include for `findDefaultBranch`. Empty unless the URL is HTTP, because a path or an SSH
 * address may lead to a checkout with a detached HEAD, whose commit says nothing about its branch.
 */
export function headMappings(url: string): RefMapping[] {
  return /^https?:/i.test(url) ? [HEAD] : [];
}

/**
 * The branch that the remote's HEAD is on. A fetch brings only HEAD's commit, and asking for the name costs a second
 * connection. That is skipped when the last known default branch is the only branch at that commit.
 */
export async function findDefaultBranch(
  { git, machine }: GitTools,
  url: string,
  mirror: string,
  fetching: Promise<{ refs: Map<string, string> }>,
): Promise<string | undefined> {
  const mustQuery = headMappings(url).length === 0;
  const [{ refs }, queried] = await settleAll([fetching, mustQuery ? queryDefaultBranch(git, url) : undefined]);
  const lastKnown = parseSymbolicRef((await machine.read(join(mirror, 'HEAD'))) ?? '');
  const atHead = [...refs].filter(([ref, commit]) => ref.startsWith('refs/heads/') && commit === refs.get(HEAD.local));
  if (lastKnown !== undefined && atHead.length === 1 && atHead[0]?.[0] === `refs/heads/${lastKnown}`) return lastKnown;

  const branch = mustQuery ? queried : await queryDefaultBranch(git, url);
  // The relayed copy of origin on a remote machine takes its HEAD from the mirror's.
  if (branch !== undefined && branch !== lastKnown)
    await git.bare(mirror).runIgnoringFailure(['symbolic-ref', 'HEAD', `refs/heads/${branch}`]);
  return branch;
}

/** Asks the remote which branch its HEAD is on. Undefined if HEAD is detached, or its branch does not exist. */
export async function queryDefaultBranch(git: Git, url: string): Promise<string | undefined> {
  return parseSymbolicRef(await git.standalone.runRemote(url, ['ls-remote', '--symref', '--', url, 'HEAD']));
}

function parseSymbolicRef(text: string): string | undefined {
  return /^ref: refs\/heads\/([^\t\n]+)(?:\tHEAD)?$/m.exec(text)?.[1];
}
