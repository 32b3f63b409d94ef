import { isPullRequest } from '../../contract/request.ts';
import { firstFew } from '../../contract/text.ts';
import { isSpare } from '../../system/home.ts';
import { allOf } from '../../system/promises.ts';
import { GitFailure } from '../git/failure.ts';
import { differences, type Difference } from '../git/working-tree.ts';
import { checkoutOf, markWorkspace, type Run } from '../context/run-context.ts';
import { isReady, onShelf, recipeKey, takesSpares, withdrawSpare, type Spare } from './pool.ts';

/** Git reads these as it checks out, and does not look again at the files that have not changed. */
const SHAPES_THE_CHECKOUT = /(?:^|\/)\.(?:gitattributes|lfsconfig)$/;

/** Makes a spare the launch's workspace, where one is waiting for this request and base. */
export async function takeSpare(run: Run, base: string): Promise<boolean> {
  const { host, machine, request, record } = run;
  if (!takesSpares(request) || isSpare(run.id) || record.checkout || record.workspace?.spare) return false;
  const key = recipeKey(request);
  const take = async (spares: Spare[]) => {
    for (const { id, checkout, workspace, spare, runs } of spares.filter((it) => isReady(it) && it.spare.key === key)) {
      if (checkout?.base.branch !== base || !workspace) {
        // Both followed the remote's HEAD, so that has moved to another branch.
        if ((request.base ?? request.defaultBranch ?? runs[0].request.base) === undefined)
          await withdrawSpare(host, id);
        continue;
      }
      // Written first: a crash may waste a spare, but must never let two launches have it.
      await host.records.update(id, (latest) => (latest.spare = { ...spare, takenBy: run.id }));
      if (!(await machine.list(workspace.path))?.includes('.git')) continue;
      await machine.remove(run.workspace);
      await markWorkspace(run, { path: workspace.path, spare: id, spareHead: checkout.head, warmed: workspace.warmed });
      warnOfWhatIsMissing(run, spare);
      return true;
    }
    return false;
  };
  const isTaken = await onShelf(host, take, run.signal);
  host.metrics.lookedUp('spare', isTaken);
  const failure = host.shelf.failures.get(key);
  if (!isTaken && failure) run.warn(`No spare workspace could be made: ${failure.message}`);
  return isTaken;
}

function warnOfWhatIsMissing(run: Run, { inHome = [], hadConfigured }: Spare['spare']): void {
  if (hadConfigured)
    run.warn("A spare does not keep what the warm script changed in git's configuration. Do that in setup.");
  if (inHome.length > 0 && !isPullRequest(run.request)) {
    run.warn(
      `The warm script made ${firstFew(inHome)} in the spare's HOME, and this launch has the worker's. Install into the workspace.`,
    );
  }
}

/** Takes a spare to the launch's commit with `checkOut`. False where that would not equal a fresh checkout. */
export async function moveSpare(run: Run, from: string, checkOut: () => Promise<void>): Promise<boolean> {
  const repository = run.git.checkout(run.workspace);
  const { head } = checkoutOf(run);
  const [changes, deleted] = await allOf([
    differences(repository, ['diff-tree', '-r', from, head]),
    differences(repository, ['diff-files', '--ignore-submodules=dirty', '--diff-filter=D']),
  ]);
  const isSubmodule = ({ path, isRepository }: Difference) => isRepository || path === '.gitmodules';
  if (changes.some(({ path }) => SHAPES_THE_CHECKOUT.test(path))) return false;
  if (run.request.submodules && changes.some(isSubmodule)) return false;
  // Git would bring back, without a word, a file that the script has deleted.
  const gone = new Set(deleted.map(({ path }) => path));
  if (changes.some(({ path }) => gone.has(path))) return false;
  try {
    await checkOut();
  } catch (error) {
    // The script has changed or made a file that this commit has otherwise.
    if (error instanceof GitFailure) return false;
    throw error;
  }

  const { keyFiles = [] } = run.request.warm ?? {};
  if (keyFiles.length === 0) return true;
  const paths = (patterns: string[]) => ['--', ...patterns.map((pattern) => `:(glob)${pattern}`)];
  const { isSuccess: isSame } = await repository.attempt([
    'diff-tree',
    '--quiet',
    '-r',
    from,
    head,
    ...paths(keyFiles),
  ]);
  if (!isSame) await markWorkspace(run, { warmed: undefined });

  // A misspelt one would leave old dependencies in place, in silence.
  const isThere = async (patterns: string[]) =>
    (await repository.ask(['ls-files', '--error-unmatch', ...paths(patterns)])) !== undefined;
  const unknown = [];
  for (const pattern of (await isThere(keyFiles)) ? [] : keyFiles)
    if (!(await isThere([pattern]))) unknown.push(pattern);
  if (unknown.length > 0) run.warn(`These of warm.keyFiles match no file of the commit: ${firstFew(unknown)}.`);
  return true;
}
