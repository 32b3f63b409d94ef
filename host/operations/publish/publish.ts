import { commandLine } from '../../../contract/command-line.ts';
import { invalidRequest, LaunchFailure, toFailure } from '../../../contract/failure.ts';
import type { PublishOptions, PublishOutcome } from '../../../contract/operations.ts';
import { REVIEW_FROM_MESSAGE, type Review } from '../../../contract/publish.ts';
import { isChecked } from '../../../contract/request.ts';
import type { RunContext } from '../../context/run-context.ts';
import { openForge } from '../../forges/open.ts';
import { runClosed } from '../../lifecycle/perform.ts';
import { postReviewOnce } from '../../publishing/review.ts';
import { setSuccessStatus } from '../../publishing/status.ts';
import { checkoutOf, type RunState } from '../../records/run-state.ts';
import { checkedTurnOf } from '../../records/turns.ts';
import type { PushDependencies } from '../push/push.ts';
import type { Operation } from '../shared/launch-lock.ts';
import { performOperation } from '../shared/operation.ts';
import { publishBranch } from './branch.ts';
import { publicationOf, recordPublished } from './publication.ts';

export type PublishDependencies = PushDependencies;

/**
 * Publishes what the request of a launch's last run asks for, on the worker's host. However often it is called, and
 * whatever interrupts it, each part is published once.
 */
export function publishLaunch(dependencies: PublishDependencies, operation: Operation, { allow }: PublishOptions = {}) {
  return performOperation(dependencies, operation, 'PUBLISH_FAILED', async (run, folder): Promise<PublishOutcome> => {
    const { state, report } = run;
    const { id, request } = state;
    requirePublishable(state);
    const isOwnStep = operation.operationId === state.runId;
    if (isOwnStep && publicationOf(state).isStopped && !folder.hasBegunWriting()) throw runClosed();
    const { branch, pullRequest, review } = request.publish ?? {};
    try {
      if ((branch ?? pullRequest) !== undefined && !publicationOf(state).isBranchDone) {
        await publishBranch(dependencies, run, folder, allow);
        await state.update((_, runRecord) => (publicationOf({ runRecord }).isBranchDone = true));
      }
      await folder.beginWriting();
      if (review !== undefined) await publishReview(dependencies, run);
      await setSuccessStatus(dependencies, run, publicationOf(state).published?.commit);
    } catch (error) {
      run.signal.throwIfAborted();
      throw publishFailed(id, error);
    }
    return { id, published: publicationOf(state).published ?? {}, warnings: report.values.warnings ?? [] };
  });
}

/** Only work that completed is published, and if there is a check, only the very tree that passed it. */
function requirePublishable({ id, request, record, runRecord }: RunState): void {
  if (!request.publish)
    throw invalidRequest(
      'publish',
      `is not in the request of ${id}.`,
      `\`${commandLine('push', id, '--open-pr')}\` publishes its work.`,
    );
  const refuse = (problem: string) =>
    new LaunchFailure('PUBLISH_FAILED', `${problem} Nothing was published.`, {
      hint: `\`${commandLine('resume', id)}\` runs it again, and publishes if it then passes.`,
    });
  if (runRecord.end?.found.state !== 'completed') throw refuse(`The last run of ${id} did not complete.`);
  if (!runRecord.publication) throw refuse(`An older worker ran the workflow of ${id}.`);
  if (isChecked(request) && record.snapshot?.tree !== checkedTurnOf(runRecord)?.tree)
    throw refuse(`The snapshot of ${id} is not the one that passed the check.`);
}

async function publishReview(dependencies: PublishDependencies, run: RunContext): Promise<void> {
  const { state } = run;
  const { marker, mergeBase, published } = publicationOf(state);
  if (published?.review) return;
  const forge = await openForge(dependencies, run);
  const { pr } = state.request;
  if (!forge || pr === undefined) throw new Error('The launch has no pull request on a forge.');
  const source = {
    ...{ review: reviewOf(state), marker, mergeBase, head: checkoutOf(state).head, secrets: dependencies.secrets() },
    repository: dependencies.snapshots.open(run).onHost.repository,
  };
  const review = await postReviewOnce(forge, pr, source).catch((error: unknown) => {
    throw new Error(`The review was not posted: ${forge.explain(error)}`, { cause: error });
  });
  await recordPublished(state, { review });
}

function reviewOf(state: RunState): Review {
  const message = state.runRecord.end?.result.agent?.message;
  const review =
    state.request.publish?.review === REVIEW_FROM_MESSAGE ? message && { body: message } : publicationOf(state).review;
  if (review) return review;
  throw new Error(
    'The agent left no last message to post as the review. Name a file for it to write, as `publish.review`.',
  );
}

/** Whatever went wrong, the work is safe, and the remedy is the same. */
function publishFailed(id: string, error: unknown): LaunchFailure {
  const { code, message, hint, output } = toFailure(error, 'PUBLISH_FAILED');
  const checked =
    code === 'UNSAFE_WORK'
      ? ` It takes --allow. Work that had a check needs \`${commandLine('resume', id)}\` after an edit.`
      : '';
  const retry = `The work is in the snapshot, and \`${commandLine('publish', id)}\` tries again.${checked}`;
  return new LaunchFailure('PUBLISH_FAILED', code === 'PUBLISH_FAILED' ? message : `${code}: ${message}`, {
    hint: hint === undefined ? retry : `${hint} ${retry}`,
    output,
  });
}
