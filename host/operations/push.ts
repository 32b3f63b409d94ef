import { parseForgeUrl } from '../../contract/forge.ts';
import type { Pushed, PushOptions } from '../../contract/operations.ts';
import { firstFew } from '../../contract/text.ts';
import type { RunContext } from '../context/run-context.ts';
import type { CredentialBroker } from '../credentials/broker.ts';
import type { Grant } from '../credentials/sources.ts';
import { changedFiles } from '../git/working-tree.ts';
import { capFiles } from '../snapshots/snapshot.ts';
import type { Operation } from './launch-lock.ts';
import { performOperation, type OperationDependencies, type OperationFolder } from './operation.ts';
import { preparePullRequest, type PullRequestDependencies } from './pull-request.ts';
import { planPush, pushDestinationOf, pushRefused } from './push-plan.ts';
import { sendCommit } from './push-send.ts';
import { requireSnapshot } from './require-snapshot.ts';
import { runVerifyCommand } from './verify.ts';

export interface PushDependencies extends OperationDependencies, PullRequestDependencies {
  broker: Pick<CredentialBroker, 'withTemporaryGrants'>;
}

/** Pushes a launch's snapshot as one commit. It works from the store, so no setting or program of the workspace is used. */
export function pushLaunch(dependencies: PushDependencies, operation: Operation, options: PushOptions) {
  return performOperation(dependencies, operation, 'PUSH_FAILED', (run, folder) =>
    push(dependencies, run, folder, options),
  );
}

async function push(
  dependencies: PushDependencies,
  run: RunContext,
  folder: OperationFolder,
  options: PushOptions,
): Promise<Pushed> {
  const { state } = run;
  const { id, record } = state;
  const { gitDir } = folder;
  const snapshot = requireSnapshot(record);
  const destination = pushDestinationOf(state);
  const message = options.message ?? options.title ?? `Add the work of ${id}`;
  const openPullRequest = options.openPr ? await preparePullRequest(dependencies, run, destination) : undefined;
  const access = { remote: destination.remote, supervisorId: `${folder.operationId}-push` };

  const { from, to, isNewBranch } = await folder.runOnce('plan', () =>
    withWriteAccess(dependencies.broker, run, access, (authorised) =>
      planPush(authorised, { snapshot, destination, message, gitDir }),
    ),
  );
  const files = to === undefined ? [] : await changedFiles(run.git.bare(gitDir), from, to);
  if (to !== undefined) {
    const { verify: command } = options;
    if (command !== undefined)
      await runVerifyCommand(run, folder, { command, commit: to, historyOf: gitDir, verb: 'pushed' });
    const store = dependencies.snapshots.open(run).onHost;
    await withWriteAccess(dependencies.broker, run, access, ({ git }) =>
      sendCommit(state, git.bare(gitDir), store, { ...destination, from, to }),
    );
  } else if (isNewBranch && openPullRequest) {
    throw pushRefused(
      'No file was changed, so there is nothing to open a pull request for.',
      `\`slipway logs ${id}\` shows what the agent did.`,
    );
  }
  if ((to !== undefined || !isNewBranch) && record.pushed?.at(-1)?.tree !== snapshot.tree) {
    await state.update((latest) => (latest.pushed ??= []).push({ tree: snapshot.tree, commit: to ?? from }));
  }

  const pullRequest = await openPullRequest?.(options.title ?? message.trim().split('\n', 1).join(), options.body);
  const warnings = snapshot.omitted
    ? [`The work in ${firstFew(snapshot.omitted)} is not in the snapshot, and was not pushed.`]
    : [];
  return { id, ...destination, commit: to, ...capFiles(files), pullRequest, warnings };
}

/**
 * Grants write access to the remote while `work` runs. The grant goes to an agentctl that runs no process, so the `verify`
 * command can never use it.
 */
async function withWriteAccess<T>(
  broker: PushDependencies['broker'],
  run: Pick<RunContext, 'state' | 'reopen'>,
  { remote, supervisorId }: { remote: string; supervisorId: string },
  work: (authorised: RunContext) => Promise<T>,
): Promise<T> {
  const authorised = run.reopen({ supervisorId });
  const repository = parseForgeUrl(remote);
  const base = parseForgeUrl(run.state.record.origin ?? '');
  const grants: Grant[] = repository ? [{ repository, rights: 'write', base }] : [];
  try {
    return await broker.withTemporaryGrants(supervisorId, grants, () => work(authorised));
  } finally {
    await authorised.supervisor.stop();
  }
}
