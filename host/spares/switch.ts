import { firstFew } from '../../contract/text.ts';
import { settleAll } from '../../system/promises.ts';
import { switchToBranch } from '../checkout/branch.ts';
import { updateWorkspace, type RunContext } from '../context/run-context.ts';
import { rawDiff, touchesSubmodule } from '../git/diff.ts';
import { GitFailure } from '../git/failure.ts';
import { checkoutOf } from '../records/run-state.ts';

type SwitchContext = Pick<RunContext, 'state' | 'report' | 'git' | 'workspace'>;

/** These files decide how git writes other files, and a switch does not rewrite the files that are unchanged. */
const AFFECTS_CHECKOUT = /(?:^|\/)\.(?:gitattributes|lfsconfig)$/;

/** Switches a spare from its commit to the launch's. Returns false if the result would differ from a fresh checkout. */
export async function switchSpare(run: SwitchContext, spareHead: string): Promise<boolean> {
  const repository = run.git.workTree(run.workspace);
  const [changes, deleted] = await settleAll([
    rawDiff(repository, ['diff-tree', '-r', spareHead, checkoutOf(run.state).head]),
    rawDiff(repository, ['diff-files', '--ignore-submodules=dirty', '--diff-filter=D']),
  ]);
  if (changes.some(({ path }) => AFFECTS_CHECKOUT.test(path))) return false;
  if (run.state.request.submodules && changes.some(touchesSubmodule)) return false;
  // Git would silently restore a changed file that the warm script has deleted.
  const deletedPaths = new Set(deleted.map(({ path }) => path));
  if (changes.some(({ path }) => deletedPaths.has(path))) return false;
  try {
    // Most of what a warm script creates is ignored.
    await switchToBranch(run, { keepIgnored: true });
  } catch (error) {
    // The script has changed or created a file that this commit also changes.
    if (error instanceof GitFailure) return false;
    throw error;
  }
  await checkKeyFiles(run, spareHead);
  return true;
}

/** Has the warm script run again if one of `warm.keyFiles` differs between the spare's commit and the launch's. */
async function checkKeyFiles(run: SwitchContext, spareHead: string): Promise<void> {
  const { keyFiles = [] } = run.state.request.warm ?? {};
  if (keyFiles.length === 0) return;
  const repository = run.git.workTree(run.workspace);
  const pathspecs = (patterns: string[]) => ['--', ...patterns.map((pattern) => `:(glob)${pattern}`)];
  const diff = ['diff-tree', '--quiet', '-r', spareHead, checkoutOf(run.state).head, ...pathspecs(keyFiles)];
  if (!(await repository.runWithStatus(diff)).isSuccess) await updateWorkspace(run, { warmed: undefined });

  // A misspelled pattern would silently leave old dependencies in place.
  const allMatch = async (patterns: string[]) =>
    (await repository.tryRun(['ls-files', '--error-unmatch', ...pathspecs(patterns)])) !== undefined;
  if (await allMatch(keyFiles)) return;
  const unmatched = [];
  for (const pattern of keyFiles) if (!(await allMatch([pattern]))) unmatched.push(pattern);
  if (unmatched.length > 0)
    run.report.warn(`These patterns in warm.keyFiles match no file of the commit: ${firstFew(unmatched)}.`);
}
