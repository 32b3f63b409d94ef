// Turns a forge's pull request event into a launch, so that the pull request's current head is reviewed, once. Call it
// from a webhook handler, once the signature is checked. Events may come late, twice, and in any order.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Launch, LaunchFailure, LaunchRequest, Result, Slipway } from 'slipway';

/** The fields of GitHub's and Gitea's `pull_request` event that a launch needs. */
export interface PullRequestEvent {
  action: string;
  repository: { id: number; clone_url: string };
  pull_request: { number: number; title?: string; base: { ref: string }; head: { sha: string } };
}

/** What the launch does, once it has the commit. */
export type Task = Partial<LaunchRequest> & Pick<LaunchRequest, 'agent'>;

const ACTIONS_WITH_NEW_CODE = ['opened', 'reopened', 'synchronize', 'synchronized'];
const MAX_CONTEST_MINUTES = 30;
const SHOW_CHANGES: Task = { agent: { command: ['sh', '-c', 'git diff --stat "$SLIPWAY_BASE...HEAD"'] } };

export async function onPullRequest(
  slipway: Slipway,
  event: PullRequestEvent,
  task = SHOW_CHANGES,
): Promise<Launch | undefined> {
  if (!ACTIONS_WITH_NEW_CODE.includes(event.action)) return undefined;
  const { number, base, head } = event.pull_request;
  const group = `review-${event.repository.id}-${number}`;

  const ofHead = await launchesOf(slipway, group, head.sha);
  const existing = ofHead.find((launch) => !hasLostCommit(launch));
  if (existing) return slipway.get(existing.id);

  // Two deliveries of one event that arrive together derive the same id, and so start only one launch.
  const attempt = Math.max(0, ...ofHead.map(({ labels }) => Number(labels.attempt))) + 1;
  const id = `${group}-${head.sha.slice(0, 12)}${attempt > 1 ? `-${attempt}` : ''}`;
  try {
    // `start` returns as soon as Temporal has the launch, so the webhook can answer at once.
    return await slipway.start({
      ...task,
      id,
      repo: event.repository.clone_url,
      pr: number,
      base: base.ref,
      // Fail on any commit other than the event's. `timeouts.ref` waits for a ref that is updated after the event.
      expectSha: head.sha,
      timeouts: { ref: '30s', agent: '20m', ...task.timeouts },
      // Of the launches of one pull request, only the one that saw its latest head goes on.
      group,
      labels: { ...task.labels, group, head: head.sha, attempt: String(attempt) },
    });
  } catch (error) {
    // The commit has its launch. Only something else has changed since, such as a title in the prompt.
    if ((error as LaunchFailure).code === 'LAUNCH_EXISTS') return slipway.get(id);
    throw error;
  }
}

/** Lists a commit's launches. While one of them and one of another commit are open, it waits to see which goes on. */
async function launchesOf(slipway: Slipway, group: string, head: string) {
  for (const deadline = Date.now() + MAX_CONTEST_MINUTES * 60_000; Date.now() < deadline; await sleep(500)) {
    const open = (await slipway.list({ labels: { group } })).filter(isOpen);
    const ofHead = await slipway.list({ labels: { group, head } });
    const isContested = ofHead.some(isOpen) && open.some(({ labels }) => labels.head !== head);
    if (!isContested) return ofHead;
  }
  // A further launch could review the commit twice.
  throw new Error(
    `Launches of two commits are still open after ${MAX_CONTEST_MINUTES} minutes. Deliver the event again.`,
  );
}

function isOpen({ state }: Result): boolean {
  return state === 'preparing' || state === 'running';
}

function hasLostCommit({ supersededBy, failure, published }: Result): boolean {
  const hasMissedIt = failure?.step === 'fetchRef' && ['HEAD_MISMATCH', 'REF_NOT_FOUND'].includes(failure.code);
  return (supersededBy !== undefined && !published?.review) || hasMissedIt;
}
