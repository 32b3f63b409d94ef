import { LaunchFailure } from '../../contract/failure.ts';
import { firstFew } from '../../contract/text.ts';
import type { Selection } from '../context/selection.ts';
import type { Repository } from '../git/git.ts';
import { listRevisions, excluding } from '../git/repository.ts';

/**
 * The selected commit, given the refs that a fetch has just brought. Undefined if the ref is missing, or its history
 * lacks the commit.
 */
export async function findSelectedCommit(
  repository: Repository,
  { refs: mappings, commit }: Pick<Selection, 'refs' | 'commit'>,
  fetched: Map<string, string>,
): Promise<string | undefined> {
  const folders = mappings.map(({ local }) => local).filter((ref) => ref.endsWith('/'));
  const mapping = mappings.find(({ local }) => fetched.has(local));
  const tips = [...fetched].flatMap(([ref, object]) =>
    ref === mapping?.local || folders.some((folder) => ref.startsWith(folder)) ? [object] : [],
  );
  const [tip] = tips;
  if (tip === undefined) return undefined;
  if (commit !== undefined) return findInHistory(repository, commit, tips);
  // A tag may be an object of its own, and need not lead to a commit.
  const isTag = mapping?.remote.startsWith('refs/tags/');
  return isTag ? repository.tryRun(['rev-parse', '--verify', '--quiet', `${tip}^{commit}`]) : tip;
}

/**
 * Having a commit proves nothing, because the cache also holds the commits of pull requests. So only those that the tips
 * reach count, and no other object can make a short id ambiguous.
 */
async function findInHistory(repository: Repository, prefix: string, tips: string[]): Promise<string | undefined> {
  const objects = await repository.run(['rev-parse', `--disambiguate=${prefix}`]);
  if (objects === '') return undefined;
  const listing = await repository.run(['cat-file', '--batch-check'], { input: `${objects}\n` });
  const found = [];
  for (const commit of listing.match(/^\w+(?= commit )/gm) ?? []) {
    const outside = await listRevisions(repository, [commit, ...excluding(tips)], ['--max-count=1']);
    if (outside.length === 0) found.push(commit);
  }
  if (found.length < 2) return found[0];
  throw new LaunchFailure('REF_NOT_FOUND', `The commit ${prefix} is ambiguous: it may be ${firstFew(found)}.`, {
    hint: 'Give more of its digits.',
  });
}
