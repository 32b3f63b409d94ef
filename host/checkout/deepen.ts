import type { Checkout } from '../records/record.ts';
import type { Run } from '../context/run-context.ts';
import { gitFoldersOf } from '../git/folders.ts';
import { FETCH } from '../context/selection.ts';
import { readCuts } from '../git/shallow.ts';

const STRIDES = ['--deepen=50', '--deepen=500', '--unshallow'];

/** Fetches as much more of a shallow clone's history as it takes for `base...HEAD` to mean what it does on the forge. */
export async function deepen(run: Run, path: string, { head, base }: Checkout): Promise<void> {
  const repository = run.git.checkout(path);
  const gitDir = (await gitFoldersOf(run.machine, path))?.common;
  for (const stride of STRIDES) {
    const cuts = await readCuts(run.machine, gitDir);
    if (cuts.length === 0) return;
    // A merge base that is found too early can be the wrong one. It is right once neither side runs into a cut.
    const apart = new Set((await repository.run(['rev-list', `${base.commit}...${head}`])).split('\n'));
    if (!cuts.some((commit) => apart.has(commit))) return;
    // A contribution's own commits came whole from its source, and origin may lack them.
    const tips = [base.commit, ...(run.request.contribution ? [] : [head])];
    await repository.reach(run.request.repo, [...FETCH, stride, 'origin', ...tips]);
  }
}

/** A partial clone would fetch `head`'s files as it checks them out, in a git that has no way to the remote. */
export async function fetchMissingFiles(run: Run, path: string, head: string): Promise<void> {
  const repository = run.git.checkout(path);
  if ((await repository.ask(['config', '--type=bool', 'remote.origin.promisor'])) !== 'true') return;
  // A treeless clone needs a round for the trees, and one for the files in them.
  for (let round = 0; round < 2; round++) {
    const missing = (await repository.run(['rev-list', '--objects', '--no-walk', '--missing=print', head])).match(
      /(?<=^\?)\w+/gm,
    );
    if (!missing) return;
    const options = { input: `${missing.join('\n')}\n`, config: { 'fetch.negotiationAlgorithm': 'noop' } };
    await repository.reach(run.request.repo, [...FETCH, '--filter=blob:none', '--stdin', 'origin'], options);
  }
}
