import { messageOf } from '../../contract/failure.ts';
import { firstFew } from '../../contract/text.ts';
import { diffTrees } from '../git/diff.ts';
import { AS_BYTES, displayPath, joinZ, splitZ } from '../git/paths.ts';
import { hasCommit } from '../git/repository.ts';
import { hasAgentStarted } from '../records/record.ts';
import { checkoutOf } from '../records/run-state.ts';
import { ensureBaseline, withIndexCopy } from './baseline.ts';
import { baselineFile } from './baseline-files.ts';
import { captureTree, type CaptureContext } from './capture.ts';
import { pathsUnderFilter, rememberFilteredFiles } from './filtered-files.ts';
import { guardCapture, withSnapshotErrors, type GuardContext } from './guard.ts';
import { commitSnapshot } from './snapshot.ts';
import { NOTICE_PRESENT_FILES } from './sparse-baseline.ts';
import type { SnapshotStore, SnapshotStores } from './store.ts';
import { BEFORE_SETUP, launchRef, SETUP_REFS, SNAPSHOT_REFS } from './store-repository.ts';

type Stores = Pick<SnapshotStores, 'open'>;

/**
 * On a resume, setup runs again, and it may clean or reset. So work that no snapshot holds is saved under a ref first.
 */
export async function saveWorkBeforeSetup(stores: Stores, context: CaptureContext & GuardContext): Promise<void> {
  const { state, report } = context;
  const { snapshot, workspace, runs } = state.record;
  // Any one of these shows that an agent has run. A full disk may have kept the others from being written.
  if (!snapshot && !workspace?.isUnsaved && !runs.some(hasAgentStarted)) return;
  const saving = guardCapture(stores, context, async (run, store) => {
    const { tree, omitted } = await captureTree(run, store);
    await state.update((_, runRecord) => (runRecord.setupTrees = { before: tree }));
    if (omitted.length > 0)
      report.warn(`Nothing guards the work in these repositories from setup: ${firstFew(omitted)}.`);
    if (tree === snapshot?.tree && (await hasCommit(store.onHost.repository, snapshot.commit))) return;
    const ref = launchRef(SNAPSHOT_REFS, state.id, `${state.runId}${BEFORE_SETUP}`);
    await commitSnapshot(state, store, ref, tree);
    report.warn(
      `The workspace had changes that no snapshot held. If setup undid them, fetch ${ref} from ${store.onHost.gitDir}.`,
    );
  });
  await withSnapshotErrors(context, saving);
}

/** Records, once, what this run's scripts have changed, so that delivery can tell it from the agent's work. */
export async function recordSetupChanges(stores: Stores, context: CaptureContext & GuardContext): Promise<void> {
  const { state, machine, report } = context;
  const { runRecord, record, request } = state;
  const hadScripts = runRecord.plan?.setup === true || (runRecord.plan?.checkout && request.prepare !== undefined);
  const list = baselineFile(context, 'setup-changes');
  const isFirstCheckout = runRecord.plan?.checkout === true && !record.snapshot;
  if (!hadScripts || runRecord.setupTrees?.after || (isFirstCheckout && (await machine.kindOf(list)))) return;

  const { head } = checkoutOf(state);
  const before = runRecord.setupTrees?.before ?? record.snapshot?.tree ?? head;
  let changed: string[] = [];
  const after = await guardCapture(stores, context, async (run, store) => {
    changed = await listChangedFiles(run, store, head);
    // Most first setups change only ignored files, and then the agent does not have to wait for a capture.
    return changed.length > 0 || !isFirstCheckout ? captureAfterSetup(run, store, before, changed) : undefined;
  }).catch((error: unknown) => {
    context.signal.throwIfAborted();
    report.warn(`What setup changed could not be recorded, so it counts as the agent's work: ${messageOf(error)}`);
    return before;
  });
  if (after !== undefined) await state.update((_, latest) => (latest.setupTrees = { before, after }));
  if (isFirstCheckout) await machine.write(list, joinZ(changed.map(displayPath)));
}

/** The paths, as bytes, that differ from `head`. */
async function listChangedFiles(run: CaptureContext, store: SnapshotStore, head: string): Promise<string[]> {
  await store.staging.ensure(head);
  const checkedOut = baselineFile(run, 'checked-out');
  const index = (await run.machine.kindOf(checkedOut)) ? checkedOut : (await ensureBaseline(run, store)).index;
  const list = ['ls-files', '-z', '--modified', '--others', '--exclude-standard'];
  const config = run.state.request.sparse && NOTICE_PRESENT_FILES;
  return splitZ(await withIndexCopy(run, store, index, (repository) => repository.run(list, AS_BYTES), config));
}

/** `changed` are the paths that now differ from `head`. Returns the workspace's tree. */
async function captureAfterSetup(run: CaptureContext, store: SnapshotStore, before: string, changed: string[]) {
  const { id, runId } = run.state;
  const { head } = checkoutOf(run.state);
  await ensureBaseline(run, store);
  // This comes before the capture, so that files which setup has decrypted never reach the store.
  const byAgent = new Set((await diffTrees(store.onHost.repository, head, before)).map(({ path }) => path));
  const bySetup = changed.filter((path) => !byAgent.has(path));
  const filtered = await pathsUnderFilter(run, store, bySetup);
  if (filtered.length > 0) await rememberFilteredFiles(run, store.staging.with({ workTree: run.workspace }), filtered);

  const { tree } = await captureTree(run, store);
  await commitSnapshot(run.state, store, launchRef(SETUP_REFS, id, runId), tree);
  return tree;
}
