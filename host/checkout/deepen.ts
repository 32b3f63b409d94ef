import type { RunContext } from '../context/run-context.ts';
import { gitFoldersOf } from '../git/folders.ts';
import { FETCH } from '../git/refspecs.ts';
import { readShallowCommits } from '../git/shallow.ts';
import type { Checkout } from '../records/record.ts';

type FetchContext = Pick<RunContext, 'state' | 'git' | 'machine' | 'origin'>;

const DEEPEN_STEPS = ['--deepen=50', '--deepen=500', '--unshallow'];

/** Fetches more history into a shallow clone, until `base...HEAD` means the same there as on the forge. */
export async function deepen({ state, git, machine, origin }: FetchContext, path: string, { head, base }: Checkout) {
  const repository = git.workTree(path);
  const gitDir = (await gitFoldersOf(machine, path))?.common;
  for (const step of DEEPEN_STEPS) {
    const shallowCommits = await readShallowCommits(machine, gitDir);
    if (shallowCommits.length === 0) return;
    // A merge base in a partial history can be the wrong one. It is right once neither side reaches a shallow commit.
    const diverged = new Set((await repository.run(['rev-list', `${base.commit}...${head}`])).split('\n'));
    if (!shallowCommits.some((commit) => diverged.has(commit))) return;
    // A contribution's commits were fetched in full from its source, and origin may not have them.
    const tips = [base.commit, ...(state.request.contribution ? [] : [head])];
    await origin.fetch(repository, [...FETCH, step, 'origin', ...tips]);
  }
}

/**
 * Fetches the files of `head` into a partial clone. The checkout would fetch them lazily, but runs without credentials.
 */
export async function fetchMissingFiles({ git, origin }: FetchContext, path: string, head: string): Promise<void> {
  const repository = git.workTree(path);
  if ((await repository.tryRun(['config', '--type=bool', 'remote.origin.promisor'])) !== 'true') return;
  // A treeless clone needs one round for the trees, and another for the files in them.
  for (let round = 0; round < 2; round++) {
    const objects = await repository.run(['rev-list', '--objects', '--no-walk', '--missing=print', head]);
    const missing = objects.match(/(?<=^\?)\w+/gm);
    if (!missing) return;
    const options = { input: `${missing.join('\n')}\n`, config: { 'fetch.negotiationAlgorithm': 'noop' } };
    await origin.fetch(repository, [...FETCH, '--filter=blob:none', '--stdin', 'origin'], options);
  }
}
