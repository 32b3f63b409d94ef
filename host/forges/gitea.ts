// Gitea and Forgejo.
import { findFirst, hiddenMarker, type Forge } from './forge.ts';
import { REPO, toPullRequest, type ListedPull, type ListedReview } from './github.ts';
import type { Paging, RestApi } from './rest.ts';

/** A server may give less than `limit`, and some lists have no Link header. So only an empty page ends a list. */
export const GITEA_PAGING: Paging = { size: { limit: 50 }, hasNext: () => true };

const OWN_COMMENT = hiddenMarker('comment');
const REVIEWS = `${REPO}/pulls/{index}/reviews`;

export function giteaForge({ call, list }: RestApi): Forge {
  /**
   * Gitea saves a review's comments one by one, as a pending review, and the user's next review would publish those of a
   * call that failed half way.
   */
  async function discardOwnPendingReview(index: number): Promise<void> {
    for await (const { id, state } of list<ListedReview>(`GET ${REVIEWS}`, { index })) {
      const comments =
        state === 'PENDING' ? await call<{ body: string }[]>(`GET ${REVIEWS}/{id}/comments`, { index, id }) : [];
      if (comments.length > 0 && comments.every(({ body }) => body.startsWith(OWN_COMMENT)))
        await call(`DELETE ${REVIEWS}/{id}`, { index, id });
    }
  }

  return {
    ping: () => call(`GET ${REPO}`),
    async *listPullRequests({ path, branch }, state) {
      for await (const pull of list<ListedPull>(`GET ${REPO}/pulls`, { state })) {
        // `label` stays the branch's name after that branch has been deleted.
        const { label, repo } = pull.head ?? {};
        if (label === branch && `/${path}`.toLowerCase().endsWith(`/${repo?.full_name ?? ''}`.toLowerCase()))
          yield toPullRequest(pull);
      }
    },
    openPullRequest: async ({ head, base, title, body, draft }) =>
      toPullRequest(
        await call(`POST ${REPO}/pulls`, { head: head.branch, base, title: draft ? `WIP: ${title}` : title, body }),
      ),
    async addLabels(index, labels) {
      const added = await call<{ name: string }[]>(`POST ${REPO}/issues/{index}/labels`, { index, labels });
      return labels.filter((label) => !added.some(({ name }) => name === label));
    },

    async findReview(index, marker) {
      const review = await findFirst(
        list<ListedReview>(`GET ${REVIEWS}`, { index }),
        ({ body }) => body?.includes(hiddenMarker(marker)) === true,
      );
      return review && { id: review.id, url: review.html_url };
    },
    async postReview(index, { commit, comments, bodyWith }) {
      await discardOwnPendingReview(index);
      const onLines = comments.map(({ path, line, body }) => ({
        path,
        new_position: line,
        body: `${OWN_COMMENT}\n${body}`,
      }));
      const parameters = { index, commit_id: commit, event: 'COMMENT', body: bodyWith([]), comments: onLines };
      const { id, html_url: url } = await call<ListedReview>(`POST ${REVIEWS}`, parameters, { isRepeatable: false });
      return { id, url };
    },

    async findStatus(commit, name) {
      const statuses = list<{ context: string; description: string }>(`GET ${REPO}/commits/{ref}/statuses`, {
        ref: commit,
        sort: 'leastindex',
      });
      return findFirst(statuses, ({ context }) => context === name);
    },
    async setStatus(commit, { name, state, description }) {
      await call(`POST ${REPO}/statuses/{sha}`, {
        sha: commit,
        context: name,
        state: state === 'stopped' ? 'error' : state,
        description,
      });
    },
  };
}
