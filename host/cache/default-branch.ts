import { join } from 'node:path';
import { allOf } from '../../system/promises.ts';
import type { Run } from '../context/run-context.ts';
import type { Source } from '../context/selection.ts';

const HEAD: Source = { remote: 'HEAD', local: 'refs/slipway/HEAD' };

/** What a fetch takes along for `findHeadBranch`. A path or an SSH address may be a checkout, with a detached HEAD. */
export function headSources(url: string): Source[] {
  return /^https?:/i.test(url) ? [HEAD] : [];
}

/**
 * The branch that origin's HEAD is on. A fetch into a mirror tells at most its commit. So origin is asked for the name,
 * unless the branch of last time is at that commit, and no other is.
 */
export async function findHeadBranch(run: Run, mirror: string, fetching: Promise<{ refs: Map<string, string> }>) {
  const mustAsk = headSources(run.request.repo).length === 0;
  const [{ refs }, answer] = await allOf([fetching, mustAsk ? askForHeadBranch(run) : undefined]);
  const file = join(mirror, 'HEAD');
  const known = branchIn((await run.machine.read(file)) ?? '');
  const there = [...refs].filter(([ref, commit]) => ref.startsWith('refs/heads/') && commit === refs.get(HEAD.local));
  if (known !== undefined && there.length === 1 && there[0]?.[0] === `refs/heads/${known}`) return known;

  const branch = mustAsk ? answer : await askForHeadBranch(run);
  // A remote machine's stand-in for origin takes its HEAD from here too.
  if (branch !== undefined && branch !== known)
    await run.git.bare(mirror).ask(['symbolic-ref', 'HEAD', `refs/heads/${branch}`]);
  return branch;
}

/** Undefined where origin's HEAD is on no branch that exists. */
export async function askForHeadBranch({ git, request: { repo } }: Run): Promise<string | undefined> {
  return branchIn(await git.outside.reach(repo, ['ls-remote', '--symref', '--', repo, 'HEAD']));
}

function branchIn(text: string): string | undefined {
  return /^ref: refs\/heads\/([^\t\n]+)(?:\tHEAD)?$/m.exec(text)?.[1];
}
