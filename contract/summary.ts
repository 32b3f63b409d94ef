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
  // The end of an address says the most, and the server takes 400 bytes.
  const place = Array.from(repoIdentity(repo));
  const shown = markdownCode(place.length > 44 ? `…${place.slice(-43).join('')}` : place.join(''));
  if (pr !== undefined) return `${shown} pull request #${pr}`;
  return branch === undefined ? shown : `${shown} branch ${markdownCode(branch, 30)}`;
}

/** What `list` filters by, as a workflow's memo. Many labels would make every listing heavy, so then there is none. */
export function launchMemo({ repo, owner, labels = {} }: Pick<LaunchRequest, 'repo' | 'owner' | 'labels'>) {
  const slipway = { repo, owner, labels };
  return JSON.stringify(slipway).length <= 1000 ? { slipway } : undefined;
}
