import { commandLine } from '../../../contract/command-line.ts';
import { LaunchFailure, toFailure } from '../../../contract/failure.ts';
import { parseForgeUrl } from '../../../contract/forge.ts';
import type { Pushed, PushOptions } from '../../../contract/operations.ts';
import { launchName } from '../../../system/launch-name.ts';
import type { RunContext } from '../../context/run-context.ts';
import type { Grant } from '../../credentials/sources.ts';
import { keepDeliveredTree } from '../../delivery/delivered-tree.ts';
import { enforceGate } from '../../delivery/gate.ts';
import { withGrants } from '../../delivery/host-access.ts';
import { createScratch, reopenScratch } from '../../delivery/scratch.ts';
import { findChangedSettings, guardedCheckoutOf } from '../../delivery/setting-digests.ts';
import { findStalenessWarnings, rethrowWithStaleness } from '../../delivery/staleness.ts';
import { findUpstream } from '../../delivery/upstream.ts';
import type { ForgeDependencies } from '../../forges/open.ts';
import { diffTrees, listFiles } from '../../git/diff.ts';
import { checkoutOf } from '../../records/run-state.ts';
import { requireSnapshot } from '../../snapshots/read-back.ts';
import { capFiles } from '../../snapshots/snapshot.ts';
import type { Operation } from '../shared/launch-lock.ts';
import { performOperation, type OperationDependencies, type OperationFolder } from '../shared/operation.ts';
import { runVerifyCommand } from '../shared/verify.ts';
import { findPushDestination, pushRefused } from './destination.ts';
import { lastPushTo, planPush } from './plan.ts';
import { pullRequestsOf, type PullRequests } from './pull-request.ts';
import { sendCommit } from './send.ts';

export type PushDependencies = OperationDependencies & ForgeDependencies;

/** Pushes a launch's snapshot. It works from the store, so no program of the workspace takes part. */
export function pushLaunch(dependencies: PushDependencies, operation: Operation, options: PushOptions) {
  return performOperation(dependencies, operation, 'PUSH_FAILED', async (run, folder): Promise<Pushed> => {
    const { id } = run.state;
    const findStaleness = () => findStalenessWarnings(dependencies.snapshots, run);
    const { pushed, pullRequests, title, isBranchMissing } = await pushWork(dependencies, run, folder, options).catch(
      (error: unknown) => rethrowWithStaleness(error, findStaleness),
    );
    if (isBranchMissing && pullRequests) {
      const problem = 'No file was changed, so there is nothing to open a pull request for.';
      throw pushRefused(problem, `\`${commandLine('logs', id)}\` shows what the agent did.`);
    }
    const { body, draft = false } = options;
    const found = await pullRequests?.findOrOpen({ title, body, draft }).catch((error: unknown) => {
      run.signal.throwIfAborted();
      const hint = `Fix the cause, and run \`${commandLine('push', id, '--open-pr')}\` again. That only opens the pull request.`;
      throw LaunchFailure.from({ ...toFailure(error), hint });
    });
    const pullRequest = found && { number: found.number, url: found.url, isNew: found.isNew };
    return { ...pushed, pullRequest, warnings: [...pushed.warnings, ...(await findStaleness())] };
  });
}

export interface PushedWork {
  pushed: Pushed;
  /** The commit that the branch is at now. */
  tip: string;
  /** Whether the branch does not exist, because there was nothing to create it for. */
  isBranchMissing: boolean;
  /** Present with `openPr`. The caller finds or opens the pull request. */
  pullRequests: PullRequests | undefined;
  /** The title for a new pull request. */
  title: string;
}

/** The part that `push` and `publish` share: everything up to the pull request. */
export async function pushWork(
  dependencies: PushDependencies,
  run: RunContext,
  folder: OperationFolder,
  options: PushOptions,
): Promise<PushedWork> {
  const { broker, snapshots } = dependencies;
  const { state } = run;
  const { id, record } = state;
  const { gitDir } = folder;
  const store = snapshots.open(run);
  const snapshot = await requireSnapshot(store, record);
  // This comes before git contacts any remote, which would already obey the changed settings.
  const changed = (await guardedCheckoutOf(run.machine, state))
    ? await findChangedSettings(run.git, state, ['transport', 'lfs'])
    : [];
  const allowedSettings = enforceGate([{ kind: 'settings', subjects: changed }], options.allow ?? [], id, 'pushed');
  const destination = await findPushDestination(run, state, options.branch);
  const message = options.message ?? options.title ?? `Add the work of ${launchName(id)}`;
  const pullRequests = options.openPr ? await pullRequestsOf(dependencies, run, destination) : undefined;
  if (!folder.hasBegunWriting()) await pullRequests?.check();

  const repository = parseForgeUrl(destination.remote);
  const grants: Grant[] = repository ? [{ repository, rights: 'write', base: parseForgeUrl(record.origin ?? '') }] : [];
  const withWriteAccess = <T>(work: (onHost: RunContext) => Promise<T>) =>
    withGrants(broker, run, { supervisorId: `${folder.operationId}-push`, grants }, work);

  const plan = await folder.runOnce('plan', async () => {
    const { commits: upstream = [], onOrigin = [] } = snapshot.work
      ? await findUpstream(broker, run, store, snapshot.work, { mustAskOrigin: true, allow: options.allow })
      : {};
    const source = { state, snapshot, upstream, secrets: dependencies.secrets() };
    return withWriteAccess(async (onHost) => {
      const scratch = await createScratch(onHost, store, { gitDir, head: checkoutOf(state).head });
      return planPush(onHost, { source, onOrigin, scratch, destination, options: { ...options, message } });
    });
  });
  const { from, to, isNewBranch, delivery } = plan;
  await keepDeliveredTree(store, reopenScratch(run, store, gitDir), { state, snapshot }, delivery);
  if (to !== undefined) {
    const { verify: command } = options;
    if (command !== undefined)
      await runVerifyCommand(dependencies, run, folder, { command, commit: to, verb: 'pushed' });
    await folder.beginWriting();
    await withWriteAccess((onHost) =>
      sendCommit(state, reopenScratch(onHost, store, gitDir), destination, { from, to }),
    );
  }
  await folder.beginWriting();
  if (to !== undefined || (!isNewBranch && lastPushTo(record, destination)?.tree !== snapshot.tree)) {
    const branch = destination.isOwnBranch ? undefined : destination.branch;
    const entry = { tree: snapshot.tree, commit: to ?? from, branch, delivery };
    await state.update((latest) => (latest.pushed ??= []).push(entry));
  }

  // A plan that a worker of format 1 saved before an upgrade has no list of changes.
  const files =
    plan.changes ?? capFiles(to === undefined ? [] : listFiles(await diffTrees(run.git.bare(gitDir), from, to)));
  const warnings = [...allowedSettings, ...(plan.warnings ?? [])];
  return {
    pushed: { id, remote: destination.remote, branch: destination.branch, commit: to, ...files, warnings },
    tip: to ?? from,
    isBranchMissing: isNewBranch && to === undefined,
    pullRequests,
    title: options.title ?? message.trim().split('\n', 1).join(),
  };
}
