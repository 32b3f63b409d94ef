import { repoIdentity } from './repo.ts';
import type { LaunchInput } from './request.ts';
import { markdownCode } from './text.ts';

interface Selection {
  repo?: string;
  pr?: number;
  branch?: string;
  tag?: string;
  commit?: string;
  from?: string;
}

/** One line of Markdown for the Temporal UI: the repository and what is selected in it. */
export function launchSummary({ repo = '', ...selection }: Selection): string {
  // Keep the end of a long URL, which is the most specific part. Temporal limits a summary to 400 bytes.
  const characters = Array.from(repoIdentity(repo));
  const shown = markdownCode(characters.length > 44 ? `…${characters.slice(-43).join('')}` : characters.join(''));
  return [repo && shown, selectionSummary(selection, 30)].filter(Boolean).join(' ');
}

/** What is selected, as Markdown with a name of at most `max` characters. Undefined if nothing is. */
export function selectionSummary({ pr, branch, tag, commit, from }: Selection, max: number): string | undefined {
  if (from !== undefined) return `the work of ${markdownCode(from, max)}`;
  if (commit !== undefined) return `commit ${markdownCode(commit.slice(0, 12))}`;
  if (pr !== undefined) return `pull request #${pr}`;
  if (tag !== undefined) return `tag ${markdownCode(tag, max)}`;
  return branch === undefined ? undefined : `branch ${markdownCode(branch, max)}`;
}

/**
 * The workflow memo with the fields that `list` filters by. Returns undefined above 1,000 characters, because large
 * memos would slow down every listing. It is also undefined while `repo` is not known.
 */
export function launchMemo({ repo, owner, labels = {} }: LaunchInput) {
  const slipway = { repo, owner, labels };
  return repo !== undefined && JSON.stringify(slipway).length <= 1000 ? { slipway } : undefined;
}
