import { sparseFolders } from '../../contract/sparse.ts';
import { firstFew } from '../../contract/text.ts';
import type { RunContext } from '../context/run-context.ts';
import { gitQuoted } from '../git/settings.ts';
import { checkoutOf } from '../records/run-state.ts';

/** Limits the checkout to the request's `sparse` folders. Call it before any file is checked out. */
export async function limitCheckout(run: Pick<RunContext, 'state' | 'report' | 'git' | 'workspace'>): Promise<void> {
  const { sparse } = run.state.request;
  if (!sparse) return;
  const folders = sparseFolders(sparse);
  const repository = run.git.workTree(run.workspace);
  const { head } = checkoutOf(run.state);
  const listing = await repository.run(['cat-file', '--batch-check=%(objecttype)'], {
    input: folders.map((folder) => `${head}:${folder}\n`).join(''),
  });
  const types = listing.split('\n');
  // The agent may be meant to create the folder, so this is no failure.
  const missing = folders.filter((_, index) => types[index] !== 'tree');
  if (missing.length > 0) run.report.warn(`The commit lacks these folders, which sparse lists: ${firstFew(missing)}.`);
  await repository.run(['sparse-checkout', 'set', '--cone', '--no-sparse-index', '--skip-checks', '--stdin'], {
    input: folders.map((folder) => `${gitQuoted(folder)}\n`).join(''),
  });
}
