import { statusOf } from '../credentials/github.ts';
import { findFirst, hiddenMarker, type Forge, type Head, type PullRequest } from './forge.ts';
import { hasNextLink, type Paging, type RestApi } from './rest.ts';

export const GITHUB_PAGING: Paging = { size: { per_page: 100 }, hasNext: hasNextLink };

/** Gitea's API has the same fields for these. */
export interface ListedPull {
  number: number;
  html_url: string;
  body?: string | null;
  head?: { ref?: string; label?: string; repo?: { full_name?: string } | null };
}

export interface ListedReview {
  id: number;
  html_url: string;
  body?: string;
  state?: string;
}

export const REPO = '/repos/{owner}/{repo}';

export function githubForge({ call, list }: RestApi): Forge {
  return {
    ping: () => call(`GET ${REPO}`),
    async *listPullRequests(head, state) {
      for await (const pull of list<ListedPull>(`GET ${REPO}/pulls`, { state, head: labelOf(head) })) {
        // GitHub ignores a `head` filter that it cannot resolve, and then lists every pull request.
        const [owner = ''] = (pull.head?.repo?.full_name ?? pull.head?.label ?? '').split(/[/:]/);
        if (labelOf({ path: owner, branch: pull.head?.ref ?? '' }, true) === labelOf(head, true))
          yield toPullRequest(pull);
      }
    },
    openPullRequest: async ({ head, base, title, body, draft }) =>
      toPullRequest(
        await call(`POST ${REPO}/pulls`, { head: labelOf(head), base, title, body, draft: draft || undefined }),
      ),
    async addLabels(number, labels) {
      await call(`POST ${REPO}/issues/{issue_number}/labels`, { issue_number: number, labels });
      return [];
    },

    async findReview(number, marker) {
      const reviews = list<ListedReview>(`GET ${REPO}/pulls/{pull_number}/reviews`, { pull_number: number });
      const review = await findFirst(reviews, ({ body }) => body?.includes(hiddenMarker(marker)) === true);
      return review && { id: review.id, url: review.html_url };
    },
    async postReview(number, { commit, comments, bodyWith }) {
      const post = async (fields: object) => {
        const parameters = { pull_number: number, commit_id: commit, event: 'COMMENT', ...fields };
        const { id, html_url: url } = await call<ListedReview>(`POST ${REPO}/pulls/{pull_number}/reviews`, parameters, {
          isRepeatable: false,
        });
        return { id, url };
      };
      const onLines = comments.map(({ path, line, body }) => ({ path, line, side: 'RIGHT', body }));
      return post({ body: bodyWith([]), comments: onLines }).catch((error: unknown) => {
        // GitHub refuses the whole review for one line that is outside its own idea of the diff.
        if (statusOf(error) !== 422 || comments.length === 0) throw error;
        return post({ body: bodyWith(comments) });
      });
    },

    async findStatus(commit, name) {
      // The newest comes first, and names are compared without regard to case.
      const statuses = list<{ context: string; description: string | null }>(
        `GET ${REPO}/commits/{ref}/statuses`,
        { ref: commit },
        { rights: 'status' },
      );
      const latest = await findFirst(statuses, ({ context }) => context.toLowerCase() === name.toLowerCase());
      return latest && { description: latest.description ?? '' };
    },
    async setStatus(commit, { name, state, description }) {
      const parameters = { sha: commit, context: name, state: state === 'stopped' ? 'error' : state, description };
      await call(`POST ${REPO}/statuses/{sha}`, parameters, { rights: 'status' });
    },
  };
}

export function toPullRequest({ number, html_url: url, body }: ListedPull): PullRequest {
  return { number, url, body: body ?? '' };
}

/** Such as `acme:fix`. Owners are compared in lower case. */
function labelOf({ path, branch }: Head, inLowerCase = false): string {
  const [owner = ''] = path.split('/');
  return `${inLowerCase ? owner.toLowerCase() : owner}:${branch}`;
}
