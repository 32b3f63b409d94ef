import { LaunchFailure, toFailure } from '../../../contract/failure.ts';
import { reviewFileOf } from '../../../contract/publish.ts';
import type { RunContext } from '../../context/run-context.ts';
import { statusOf } from '../../credentials/github.ts';
import { FORGE_KIND_HINT, NO_FORGE_HINT, isDenied, openForge } from '../../forges/open.ts';
import { reportPendingStatus, type StatusDependencies } from '../../publishing/status.ts';
import { nextMarker } from '../../records/publications.ts';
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
      hint: NO_FORGE_HINT,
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
  await state.update((record, runRecord) => {
    // An earlier owner may have opened the pull request.
    const mayHaveOpened = record.ownerNumber === undefined ? undefined : true;
    runRecord.publication ??= { marker: nextMarker(record), mergeBase, mayHaveOpened };
  });
  await reportPendingStatus(dependencies, run);
}
