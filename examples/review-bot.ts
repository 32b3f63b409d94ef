// Reviews each push to a pull request, and posts the review. docs/guides/review-bot.md explains it.
import { connect } from 'slipway';
import { onPullRequest, type PullRequestEvent } from './orchestrator.ts';
import { serveWebhooks } from './webhook.ts';

const slipway = await connect();

await serveWebhooks<PullRequestEvent | { pull_request?: undefined }>(async (event) => {
  if (!event.pull_request) return undefined;
  const prompt = [
    'Review this pull request. Report bugs and risks, and leave matters of style aside.',
    `Its author describes it as: ${event.pull_request.title ?? ''}`,
  ].join('\n');
  const launch = await onPullRequest(slipway, event, {
    // The pull request's code and its title come from a stranger. In the sandbox they reach no host, token or model key.
    executor: 'sandbox',
    budget: { tokens: 2_000_000 },
    agent: { name: 'claude', prompt },
    // If the review file is missing or invalid, the agent gets a second turn.
    check: { attempts: 2 },
    publish: { review: 'review.json', status: 'review' },
    keep: 'never',
  });
  return launch?.id;
});
