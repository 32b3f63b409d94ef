import type { RunContext } from '../context/run-context.ts';
import { splitZ } from '../git/git.ts';
import { checkoutOf } from '../records/run-state.ts';
import { baselineFile, withIndexCopy, type BaselineContext } from './baseline.ts';
import type { SnapshotStore } from './store.ts';

/** Saves the list of files that scripts have changed in a fresh checkout. Call it before the agent starts. */
export async function recordSetupChanges(run: BaselineContext, store: SnapshotStore): Promise<void> {
  const { runRecord, record, request } = run.state;
  const list = baselineFile(run, 'setup-changes');
  const hadScripts = runRecord.plan?.setup === true || request.prepare !== undefined;
  if (!runRecord.plan?.checkout || !hadScripts || record.snapshot || (await run.machine.kindOf(list))) return;
  await store.staging.ensure(checkoutOf(run.state).head);
  const changes = await withIndexCopy(run, store, baselineFile(run, 'checked-out'), (repository) =>
    repository.tryRun(['ls-files', '-z', '--modified', '--others', '--exclude-standard']),
  );
  await run.machine.write(list, changes ?? '');
}

export async function readSetupChanges(run: Pick<RunContext, 'machine' | 'location'>): Promise<Set<string>> {
  return new Set(splitZ((await run.machine.read(baselineFile(run, 'setup-changes'))) ?? ''));
}
