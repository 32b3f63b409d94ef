// Turns a forge's pull request event into a launch. Call it from a webhook handler, once the signature is checked.
import type { Launch, Slipway } from 'slipway';

/** The fields of GitHub's `pull_request` event that a launch needs. */
export interface PullRequestEvent {
  action: string;
  repository: { id: number; clone_url: string };
  pull_request: { number: number; base: { ref: string }; head: { sha: string } };
}

const NEW_CODE = ['opened', 'reopened', 'synchronize'];

export async function onPullRequest(slipway: Slipway, event: PullRequestEvent): Promise<Launch | undefined> {
  if (!NEW_CODE.includes(event.action)) return undefined;
  const { number, base, head } = event.pull_request;

  // `start` returns as soon as Temporal has the launch, so the webhook can answer at once.
  return slipway.start({
    // The same event gives the same id, so one that is delivered twice is one launch.
    id: `review-${event.repository.id}-${number}-${head.sha.slice(0, 12)}`,
    repo: event.repository.clone_url,
    pr: number,
    base: base.ref,
    // Review the commit of this event or none, and allow for a ref that lags behind its event.
    expectSha: head.sha,
    // A review of a newer push stops this one, and this one stops those of older pushes.
    group: `review-${event.repository.id}-${number}`,
    timeouts: { ref: '30s', agent: '20m' },
    agent: { command: ['sh', '-c', 'git diff --stat "$SLIPWAY_BASE...HEAD"'] },
  });
}
