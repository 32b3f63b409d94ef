import { repoIdentity } from './repo.ts';
import type { LaunchRequest } from './request.ts';
import { markdownCode } from './text.ts';

interface Selection {
  repo?: string;
  pr?: number;
  branch?: string;
}

/** One line of Markdown for the Temporal UI: the repository and what is selected in it. */
export function launchSummary({ repo = '', pr, branch }: Selection): string {
  // Keep the end of a long URL, which is the most specific part. Temporal limits a summary to 400 bytes.
  const characters = Array.from(repoIdentity(repo));
  const shown = markdownCode(characters.length > 44 ? `…${characters.slice(-43).join('')}` : characters.join(''));
  if (pr !== undefined) return `${shown} pull request #${pr}`;
  return branch === undefined ? shown : `${shown} branch ${markdownCode(branch, 30)}`;
}

/**
 * The workflow memo with the fields that `list` filters by. Returns undefined above 1,000 characters, because large
 * memos would slow down every listing.
 */
export function launchMemo({ repo, owner, labels = {} }: Pick<LaunchRequest, 'repo' | 'owner' | 'labels'>) {
  const slipway = { repo, owner, labels };
  return JSON.stringify(slipway).length <= 1000 ? { slipway } : undefined;
}
