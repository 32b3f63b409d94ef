// What a request may publish, given what it selects.
import { isPrompted } from './agent.ts';
import { invalidRequest } from './failure.ts';
import { REVIEW_FROM_MESSAGE } from './publish.ts';
import type { LaunchRequest } from './request.ts';

export function checkPublish({ publish, pr, contribution, agent }: LaunchRequest): void {
  if (!publish) return;
  const { branch, pullRequest, review, status, message } = publish;
  const pushes = (branch ?? pullRequest) !== undefined;
  if (!pushes && (review ?? status) === undefined)
    throw invalidRequest('publish', 'has nothing to publish.', 'Give it branch, pullRequest, review or status.');
  if (!pushes && message !== undefined) throw invalidRequest('publish.message', 'needs `branch` or `pullRequest`.');
  const field = branch === undefined ? 'publish.pullRequest' : 'publish.branch';
  if (pushes && pr !== undefined && !contribution)
    throw invalidRequest(
      field,
      `cannot push the work of pull request #${pr}, which is read-only.`,
      'Launch it as a `contribution` to push to it.',
    );
  if (contribution && typeof branch === 'string' && branch !== contribution.headBranch)
    throw invalidRequest(field, "must be the contribution's own branch.", 'Write `branch: true`.');
  if (review !== undefined && pr === undefined)
    throw invalidRequest('publish.review', 'needs a pull request to post on.', 'Select it with --pr (pr).');
  if (review === REVIEW_FROM_MESSAGE && (!isPrompted(agent) || agent.interactive)) {
    const hint = 'Name a file for it to write the review to. On a resume, --no-publish publishes nothing.';
    throw invalidRequest(
      'publish.review',
      'is `message`, but a plain command or an interactive agent has no last message.',
      hint,
    );
  }
}
