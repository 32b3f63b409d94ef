import { randomBytes } from 'node:crypto';
import { LaunchFailure, toFailure } from '../../../contract/failure.ts';
import { reviewFileOf } from '../../../contract/publish.ts';
import type { RunContext } from '../../context/run-context.ts';
import { statusOf } from '../../credentials/github.ts';
import { FORGE_KIND_HINT, isDenied, openForge } from '../../forges/open.ts';
import { reportPendingStatus, type StatusDependencies } from '../../publishing/status.ts';
import { checkoutOf } from '../../records/run-state.ts';
import { findPushDestination } from '../push/destination.ts';

/**
 * Before the agent starts: refuses what could never be published, records what publishing will need to know of the
 * checkout, and sets the status to pending.
 */
export async function preparePublish(dependencies: StatusDependencies, run: RunContext): Promise<void> {
  const { state } = run;
  const { branch, pullRequest, review, status } = state.request.publish ?? {};
  const onHost = run.reopen({ isOnHost: true });
  if ((branch ?? pullRequest) !== undefined) {
    await findPushDestination(onHost, state, branch === true ? undefined : branch).catch((error: unknown) => {
      const hint = 'Name another branch, with --publish-branch (publish.branch).';
      throw new LaunchFailure('PUBLISH_FAILED', toFailure(error).message, { hint, field: 'publish.branch' });
    });
  }
  const needsApi = (pullRequest ?? review ?? status) !== undefined;
  const forge = needsApi ? await openForge(dependencies, onHost) : undefined;
  if (needsApi && !forge) {
    const message = `${state.record.origin ?? state.request.repo} is not the address of a repository on a forge, so only a branch can be published.`;
    throw new LaunchFailure('PUBLISH_FAILED', message, {
      hint: `Give \`repo\` as a URL, or use a worktree. ${FORGE_KIND_HINT}`,
      field: 'publish',
    });
  }

  const { head, base } = checkoutOf(state);
  // Any other failure may be over by the time the agent has finished.
  await forge?.ping().catch((error: unknown) => {
    if (!(error instanceof LaunchFailure ? error.code === 'AUTH_FAILED' : isDenied(error) || statusOf(error) === 404))
      return;
    const hint = `Check the worker's token for ${forge.host}, which Slipway took for ${forge.name}. ${FORGE_KIND_HINT} A worker reads config.yaml only when it starts: \`slipway up --restart\` restarts the embedded one.`;
    throw new LaunchFailure('PUBLISH_FAILED', `Nothing could be published: ${forge.explain(error)}`, { hint });
  });
  const repository = run.git.workTree(run.workspace);
  const mergeBase =
    reviewFileOf(state.request) && (await repository.runIgnoringFailure(['merge-base', base.commit, head]));
  // A lost host may have posted what the storage never learnt of. With the same marker, this run finds it.
  const previous = state.record.runs.at(-2);
  const lostMarker = previous?.isLost ? previous.publication?.marker : undefined;
  const marking =
    lostMarker === undefined
      ? { marker: randomBytes(16).toString('hex') }
      : { marker: lostMarker, mayHaveOpened: true };
  await state.update((_, runRecord) => (runRecord.publication ??= { ...marking, mergeBase }));
  await reportPendingStatus(dependencies, run);
}
