import type { Repository } from './git.ts';
import { hasCommit } from './repository.ts';

/**
 * Finds a commit that `tips` reach, and that neither `others` nor `knownCommits` reach. The first two are arguments of
 * `git rev-list`. A removal depends on the answer, so it throws if git cannot read a ref or a commit.
 */
export async function findUniqueCommit(
  repository: Repository,
  tips: string[],
  others: string[],
  knownCommits: string[],
): Promise<string | undefined> {
  const known = [];
  for (const commit of knownCommits) if (await hasCommit(repository, commit)) known.push(commit);
  const args = ['rev-list', '--max-count=1', ...tips, '--not', ...others, ...known, '--'];
  return (await repository.run(args, { failsOn: /^error: |ignoring broken ref/m })) || undefined;
}
