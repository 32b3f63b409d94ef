import { messageOf } from '../../contract/failure.ts';
import { mask } from '../../contract/mask.ts';
import { settleAll } from '../../system/promises.ts';
import type { SubmoduleContext } from '../checkout/submodule-access.ts';
import type { RunContext } from '../context/run-context.ts';
import { filterEnvironment, secretsIn } from '../env/filter.ts';
import { diffTrees, listFiles } from '../git/diff.ts';
import { independentCommits, mergeAll } from '../git/merge.ts';
import { fromBytes, toBytes } from '../git/paths.ts';
import { excluding } from '../git/repository.ts';
import type { SnapshotRecord } from '../records/record.ts';
import { checkoutOf } from '../records/run-state.ts';
import type { CaptureContext } from '../snapshots/capture.ts';
import { guardCapture, withSnapshotErrors, type GuardContext } from '../snapshots/guard.ts';
import { readBack } from '../snapshots/read-back.ts';
import { capFiles, captureWork, commitWork, type CapturedWork } from '../snapshots/snapshot.ts';
import type { SnapshotStore, SnapshotStores } from '../snapshots/store.ts';
import { describeFinding, gateRulesFor, inspectWork, recordablePath, type GateRules } from './gate.ts';
import type { GrantBroker } from './host-access.ts';
import { reopenScratch, type Scratch } from './scratch.ts';
import { containsAny, displayMaskedPath, maskPath } from './secret-forms.ts';
import { locateForms, recoverForms } from './secret-scan.ts';
import { isAtSubmoduleRemote } from './submodule-remote.ts';
import { fetchBlobs, findUpstream } from './upstream.ts';

export interface RecordDependencies {
  broker: GrantBroker;
  snapshots: Pick<SnapshotStores, 'open'>;
}

type RecordContext = CaptureContext & SubmoduleContext & Pick<RunContext, 'onHost' | 'reopen'>;

interface RecordOptions {
  /** The last part of the snapshot's ref. */
  name: string;
  /** The secrets that the worker knows. */
  secrets: string[];
  /** Whether to read every file of the snapshot back from the store, and not only the changed ones. */
  readsAllBack: boolean;
}

/**
 * Takes a snapshot, with the facts that delivery needs, and warns of whatever the gate would refuse. The caller stores
 * the result in the launch's record.
 */
export function recordWork(
  { broker, snapshots }: RecordDependencies,
  context: CaptureContext & GuardContext,
  options: RecordOptions,
) {
  const recording = guardCapture(snapshots, context, async (run, store) => {
    const captured = await captureWork(run, store, {
      isPublished: (submodule) => isAtSubmoduleRemote(broker, run, store, submodule),
      fetchBlobs: (ids) => fetchBlobs(broker, run, store, ids),
    });
    const [snapshot] = await settleAll([
      recordCapturedWork(run, store, captured, {
        ...options,
        findUpstream: () => findUpstreamOrWarn(broker, run, store, captured),
      }),
      readBack(store, captured.tree, checkoutOf(run.state).head, options.readsAllBack),
    ]);
    return snapshot;
  });
  return withSnapshotErrors(context, recording);
}

/** Commits captured work, and checks it as the gate would. Without `findUpstream`, delivery asks origin instead. */
export async function recordCapturedWork(
  run: RecordContext,
  store: SnapshotStore,
  captured: CapturedWork,
  options: Omit<RecordOptions, 'readsAllBack'> & { findUpstream?: () => Promise<string[] | undefined> },
): Promise<SnapshotRecord> {
  const secrets = [...options.secrets, ...(await machineSecrets(run))];
  const { protect } = run.state.request;
  const scratch = await openObjects(run, store);
  const rules = await gateRulesFor(scratch, { secrets, protect }, captured.work, []);
  const { secretForms } = rules;
  const inspect = async () => inspectCapturedWork(run, scratch, captured, rules, await options.findUpstream?.());
  const [snapshot, work] = await settleAll([
    commitWork(run, store, options.name, withoutSecretNames(secretForms, captured)),
    inspect(),
  ]);
  const { values } = run.report;
  values.warnings &&= values.warnings.map((warning) => mask(warning, secrets));
  const files = listFiles(captured.changes, (path) => displayMaskedPath(secretForms, path));
  return { ...snapshot, ...capFiles(files), work };
}

/** An origin that is unreachable must not fail the snapshot. Delivery then asks it again. */
async function findUpstreamOrWarn(
  broker: GrantBroker,
  run: RecordContext,
  store: SnapshotStore,
  { work }: CapturedWork,
) {
  try {
    return (await findUpstream(broker, run, store, work)).commits;
  } catch (error) {
    run.signal.throwIfAborted();
    run.report.warn(`Origin could not be asked which of the workspace's commits are upstream: ${messageOf(error)}`);
    return undefined;
  }
}

/** The history repository reads the store too. If it does not exist, the store has everything. */
async function openObjects(run: Pick<RunContext, 'onHost'>, store: SnapshotStore) {
  const { gitDir } = (await store.history.machine.kindOf(store.history.gitDir)) ? store.history : store.onHost;
  return reopenScratch(run.onHost, store, gitDir);
}

/** `commitWork` puts these paths into the result and its warnings. */
function withoutSecretNames(forms: string[], captured: CapturedWork): CapturedWork {
  return {
    ...captured,
    omitted: captured.omitted.map((path) => fromBytes(maskPath(forms, toBytes(path)))),
    changes: captured.changes.filter(({ path }) => !containsAny(forms, path)),
  };
}

/** A remote machine may have secrets of its own, such as a model key in its image, that the launch's processes get. */
export async function machineSecrets({ machine, state }: Pick<RunContext, 'machine' | 'state'>): Promise<string[]> {
  return secretsIn(filterEnvironment(await machine.env(), (name) => !(name in state.request.env)));
}

async function inspectCapturedWork(
  { state, report }: RecordContext,
  scratch: Scratch,
  captured: CapturedWork,
  rules: GateRules,
  upstream: string[] | undefined,
) {
  const { head } = checkoutOf(state);
  const { heads } = captured.work;
  const { repository } = scratch;
  const start = upstream?.length
    ? await mergeAll(repository, await independentCommits(repository, [head, ...upstream]))
    : undefined;
  const { tree } = captured;
  const changes = start ? await diffTrees(repository, start.tree, tree) : captured.changes;
  const mayHaveMarkers = [...rules.mayHaveMarkers, ...(start?.conflicts ?? [])];
  const revisions = [...heads.filter((commit) => commit !== head), ...excluding([head, ...(upstream ?? [])])];
  const change = { baseTree: start?.tree ?? head, tree, changes, revisions };
  const { findings, addedForms } = await inspectWork(scratch, { ...rules, mayHaveMarkers }, change);
  for (const finding of findings) report.warn(describeFinding(finding));

  const located = await recoverForms(scratch, captured.work.secretLocations);
  const newForms = addedForms.filter((form) => !located.includes(form));
  const secretLocations = [
    ...captured.work.secretLocations,
    ...(await locateForms(scratch, newForms, [tree, ...revisions])),
  ];
  const recordable = (paths: string[]) => [...new Set(paths.map((path) => recordablePath(rules.secretForms, path)))];
  const { filtered, unmerged } = captured.work;
  return {
    ...captured.work,
    filtered: recordable(filtered),
    unmerged: recordable(unmerged),
    upstream,
    secretLocations,
  };
}
