// Turns a forge's pull request event into a launch. Call it from a webhook handler, once the signature is checked.
import type { Launch, Slipway } from 'slipway';

/** The fields of GitHub's `pull_request` event that a launch needs. */
export interface PullRequestEvent {
  action: string;
  repository: { id: number; clone_url: string };
  pull_request: { number: number; base: { ref: string }; head: { sha: string } };
}

const ACTIONS_WITH_NEW_CODE = ['opened', 'reopened', 'synchronize'];

export async function onPullRequest(slipway: Slipway, event: PullRequestEvent): Promise<Launch | undefined> {
  if (!ACTIONS_WITH_NEW_CODE.includes(event.action)) return undefined;
  const { number, base, head } = event.pull_request;

  // `start` returns as soon as Temporal has the launch, so the webhook can answer at once.
  return slipway.start({
    // The id is derived from the event, so an event that is delivered twice starts only one launch.
    id: `review-${event.repository.id}-${number}-${head.sha.slice(0, 12)}`,
    repo: event.repository.clone_url,
    pr: number,
    base: base.ref,
    // Fail on any commit other than the event's. `timeouts.ref` below waits for a ref that is updated after the event.
    expectSha: head.sha,
    // Launches for one pull request share a group, so the review of a newer push stops the reviews of older pushes.
    group: `review-${event.repository.id}-${number}`,
    timeouts: { ref: '30s', agent: '20m' },
    agent: { command: ['sh', '-c', 'git diff --stat "$SLIPWAY_BASE...HEAD"'] },
  });
}
