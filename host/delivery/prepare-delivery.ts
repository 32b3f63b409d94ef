// The one path from a snapshot to a commit, for `apply` and `push` alike: work, plan, gate, commit.
import type { LaunchFailure } from '../../contract/failure.ts';
import type { Allowance } from '../../contract/operations.ts';
import type { Snapshot } from '../../contract/result.ts';
import { firstFew } from '../../contract/text.ts';
import { diffCommits, diffTrees, listFiles, type DiffEntry } from '../git/diff.ts';
import { temporaryCommit } from '../git/merge.ts';
import { listRevisions, excluding } from '../git/repository.ts';
import type { SnapshotRecord } from '../records/record.ts';
import { checkoutOf, type RunState } from '../records/run-state.ts';
import type { DeliveryRecord } from '../records/work.ts';
import { capFiles } from '../snapshots/snapshot.ts';
import { CherryPickConflict, createCommits, withTrailers } from './commits.ts';
import type { Committer } from './committer.ts';
import { resolutionHint, unsafeSnapshotHint } from './conflict-hints.ts';
import { enforceGate, gateRulesFor, inspectWork } from './gate.ts';
import { planDelivery, type Plan, type Target } from './plan.ts';
import type { Scratch } from './scratch.ts';
import { displayMaskedPath } from './secret-forms.ts';
import type { Outgoing } from './secret-scan.ts';
import { upstreamForTarget, withPushedUpstream } from './target-upstream.ts';
import { loadWork } from './work.ts';

export interface DeliveryOptions {
  message: string;
  agentOnly?: boolean;
  commits?: boolean;
  allow?: Allowance[];
  /** Added to the request's. */
  protect?: string[];
}

/** What differs between a checkout and a remote branch as a destination. */
export interface Destination {
  verb: 'applied' | 'pushed';
  target: Target;
  /** Absent if no commit is made, and the result only holds a tree. */
  committer?: Committer;
  /** The upstream commits that the destination can be assumed to have. Any others are searched for secrets too. */
  knownUpstream: string[];
  /** The agent's commits that the destination got before. */
  deliveredHeads: string[];
  /** Other text that is published with the work, by what to call it. */
  texts?: Outgoing['texts'];
  /** The kinds of finding that are only warnings here. */
  tolerates?: Allowance[];
  /** Checks of this destination's own. `changes` is how its tip would change. */
  inspect?: (changes: DiffEntry[], tree: string) => Promise<{ filtered?: string[]; settings?: string[] }>;
  /** Lets the user's hooks change the tree and the message, or refuse them. */
  runHooks?: (plan: Plan, message: string) => Promise<{ tree: string; message: string }>;
  conflict: (paths: string, hint?: string) => LaunchFailure;
}

/** This is saved as JSON between the stages of an operation. */
export interface PreparedDelivery {
  /** The commit that holds the result. Absent if the delivery would change nothing. */
  to?: string;
  /** The launch's own changes in it, which leaves out what came from upstream. */
  changes: Pick<Snapshot, 'files' | 'fileCount'>;
  delivery: DeliveryRecord;
  warnings: string[];
}

export interface DeliverySource {
  state: RunState;
  snapshot: SnapshotRecord;
  upstream: string[];
  /** The secrets that the worker knows now. */
  secrets: string[];
}

/** Creates, in the scratch repository, the commit that a destination is to get. It changes nothing else. */
export async function prepareDelivery(
  scratch: Scratch,
  source: DeliverySource,
  destination: Destination,
  options: DeliveryOptions,
): Promise<PreparedDelivery> {
  const { repository } = scratch;
  const { state, snapshot, secrets } = source;
  const { committer, verb } = destination;
  const context = { repository, state, work: snapshot.work };
  const target = await withPushedUpstream(context, destination.target);
  const upstream = await upstreamForTarget(context, source.upstream, target);
  const { heads = [checkoutOf(state).head] } = snapshot.work ?? {};
  const work = await loadWork(scratch, state, { ...snapshot, heads, upstream }, options.agentOnly);
  const protect = [...state.request.protect, ...(options.protect ?? [])];
  const rules = await gateRulesFor(scratch, { secrets, protect }, snapshot.work, work.mergeConflicts);
  const display = (path: string) => displayMaskedPath(rules.secretForms, path);

  let plan = await planDelivery(repository, work, target);
  if (plan.conflicts && !target.takesParents && work.mergeConflicts.length > 0) {
    // The agent's resolution of a conflict builds on upstream's changes, so the working files get those changes too.
    const delivered = target.delivered && { ...target.delivered, upstream: [] };
    plan = await planDelivery(repository, { ...work, upstream: [] }, { ...target, delivered });
  }
  if (plan.conflicts) {
    const hint =
      (await resolutionHint(repository, work, target, plan.conflicts)) ?? unsafeSnapshotHint(state.id, snapshot);
    throw destination.conflict(firstFew(plan.conflicts.map(display)), hint);
  }
  const delivery = {
    tree: plan.workTree,
    upstream: plan.upstream,
    heads: options.commits ? heads : destination.deliveredHeads,
  };
  const warnings = omissionWarnings(snapshot, options, verb);
  if (plan.tree === plan.baseTree && plan.parents.join() === target.tip)
    return { changes: capFiles([]), delivery, warnings };

  const known = excluding([target.tip, work.head]);
  const keep = options.commits
    ? [...heads, ...known, ...excluding([...plan.upstream, ...destination.deliveredHeads])]
    : undefined;
  const keptChanges = keep ? await diffCommits(repository, await listRevisions(repository, keep)) : [];
  const newParents = plan.parents.filter((parent) => parent !== target.tip);
  const revisions = [
    ...(options.commits ? heads : []),
    ...newParents,
    ...known,
    ...excluding(destination.knownUpstream),
  ];
  const allowed = [...(options.allow ?? []), ...(destination.tolerates ?? [])];
  async function passGate({ baseTree, tree }: Plan, message: string) {
    const changes = await diffTrees(repository, baseTree, tree);
    const { filtered = [], settings = [] } =
      (await destination.inspect?.(await diffTrees(repository, target.tip, tree), tree)) ?? {};
    const texts = { 'the commit message': committer && message, ...destination.texts };
    const allRules = { ...rules, filtered: [...rules.filtered, ...filtered] };
    const change = { baseTree, tree, changes, keptChanges, revisions, texts };
    const { findings } = await inspectWork(scratch, allRules, change);
    const tolerated = enforceGate([...findings, { kind: 'settings', subjects: settings }], allowed, state.id, verb);
    return { changes, tolerated };
  }

  let message = await withTrailers(repository, state, options.message);
  let passed = await passGate(plan, message);
  if (destination.runHooks && passed.changes.length > 0) {
    const hooked = await destination.runHooks(plan, message);
    [plan, message] = [{ ...plan, tree: hooked.tree }, hooked.message];
    passed = await passGate(plan, message);
  }

  const explainConflict = (error: unknown): never => {
    if (!(error instanceof CherryPickConflict)) throw error;
    const commit = error.commit.slice(0, 12);
    const hint = `The agent's commit ${commit} does not apply on its own. Without --commits, the work does.`;
    throw destination.conflict(firstFew(error.paths.map(display)), hint);
  };
  const { to, created } = committer
    ? await createCommits(repository, committer, { work, plan, tip: target.tip, message, keep }).catch(explainConflict)
    : { to: await temporaryCommit(repository, plan.tree, [target.tip]), created: [] };

  const setupPaths = new Set(work.setupPaths);
  const bySetup = passed.changes.filter(({ path }) => setupPaths.has(path)).map(({ path }) => display(path));
  if (bySetup.length > 0) warnings.push(setupWarning(bySetup, options));
  const delivered = new Set(passed.changes.map(({ path }) => path));
  const committed = new Set(keptChanges.map(({ path }) => path));
  const inHistory = work.leftOutPaths.filter((path) => committed.has(path) && !delivered.has(path));
  if (inHistory.length > 0)
    warnings.push(`These paths are left out, but the agent's commits have them: ${firstFew(inHistory.map(display))}.`);
  return {
    to,
    changes: capFiles(listFiles(passed.changes, display)),
    delivery: { ...delivery, created },
    warnings: [...passed.tolerated, ...warnings],
  };
}

function omissionWarnings({ omitted, work }: SnapshotRecord, { agentOnly, commits }: DeliveryOptions, verb: string) {
  const warnings = omitted ? [`The work in ${firstFew(omitted)} is not in the snapshot, and was not ${verb}.`] : [];
  if (!work && (agentOnly || commits))
    warnings.push(
      "An earlier version of Slipway took this snapshot, without the agent's commits or what setup changed.",
    );
  return warnings;
}

function setupWarning(paths: string[], { agentOnly }: DeliveryOptions): string {
  return agentOnly
    ? `Both setup and the agent changed these files, so they include setup's changes: ${firstFew(paths)}.`
    : `Setup changed these files: ${firstFew(paths)}. --agent-only leaves out those that the agent did not change too.`;
}
