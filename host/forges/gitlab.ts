// GitLab has no review that one call could post. Each comment becomes a thread, and the summary a last note.
import { messageOf } from '../../contract/failure.ts';
import { statusOf } from '../credentials/github.ts';
import { findFirst, hiddenMarker, type Forge, type LineComment, type PullRequest } from './forge.ts';
import { hasNextLink, type Paging, type RestApi } from './rest.ts';

export const GITLAB_PAGING: Paging = {
  size: { per_page: 100 },
  hasNext: (headers) => Boolean(headers['x-next-page']) || hasNextLink(headers),
};

interface MergeRequest {
  iid: number;
  web_url: string;
  description: string | null;
  source_project_id: number;
}

interface Note {
  id: number;
  body: string;
}

interface DiffVersion {
  head_commit_sha: string;
  base_commit_sha: string;
  start_commit_sha: string;
}

const MERGE_REQUESTS = '/projects/{id}/merge_requests';
const MERGE_REQUEST = `${MERGE_REQUESTS}/{iid}`;
const STATES = { pending: 'pending', success: 'success', failure: 'failed', stopped: 'canceled' };

export function gitlabForge({ call, list }: RestApi, projectOf: (path: string) => string): Forge {
  const listNotes = (iid: number) => list<Note>(`GET ${MERGE_REQUEST}/notes`, { iid });
  const toReview = async (iid: number, { id }: Note) => {
    const { web_url: page } = await call<MergeRequest>(`GET ${MERGE_REQUEST}`, { iid });
    return { id, url: `${page}#note_${id}` };
  };

  /** Returns false if GitLab does not have that line in its diff. */
  async function postComment(
    iid: number,
    version: DiffVersion,
    comment: LineComment,
    marker: string,
  ): Promise<boolean> {
    const position = {
      ...{ position_type: 'text', base_sha: version.base_commit_sha, start_sha: version.start_commit_sha },
      ...{ head_sha: version.head_commit_sha, old_path: comment.oldPath, new_path: comment.path },
      ...{ old_line: comment.oldLine, new_line: comment.line },
    };
    const parameters = { iid, body: `${marker}\n${comment.body}`, position };
    return call(`POST ${MERGE_REQUEST}/discussions`, parameters, { isRepeatable: false }).then(
      Boolean,
      (error: unknown) => {
        if (statusOf(error) === 400) return false;
        throw error;
      },
    );
  }

  return {
    ping: () => call('GET /projects/{id}'),
    async *listPullRequests({ path, branch }, state) {
      let source: { id: number } | undefined;
      const parameters = { source_branch: branch, state: state === 'open' ? 'opened' : state };
      for await (const found of list<MergeRequest>(`GET ${MERGE_REQUESTS}`, parameters)) {
        // A fork may have a branch of the same name.
        source ??= await call<{ id: number }>('GET /projects/{id}', { id: projectOf(path) });
        if (found.source_project_id === source.id) yield toPullRequest(found);
      }
    },
    async openPullRequest({ head, base, title, body, draft }) {
      const parameters = { source_branch: head.branch, target_branch: base, title: draft ? `Draft: ${title}` : title };
      return toPullRequest(await call(`POST ${MERGE_REQUESTS}`, { ...parameters, description: body }));
    },
    async addLabels(iid, labels) {
      await call(`PUT ${MERGE_REQUEST}`, { iid, add_labels: labels });
      return [];
    },

    async findReview(iid, marker) {
      const note = await findFirst(listNotes(iid), ({ body }) => body.includes(hiddenMarker(marker)));
      return note && toReview(iid, note);
    },
    async postReview(iid, { commit, marker, comments, bodyWith }) {
      const versions = list<DiffVersion>(`GET ${MERGE_REQUEST}/versions`, { iid });
      const version =
        comments.length > 0 ? await findFirst(versions, (it) => it.head_commit_sha === commit) : undefined;
      const posted = new Set<string>();
      if (version) for await (const { body } of listNotes(iid)) posted.add(body.split('\n', 1).join());
      const refused = [];
      for (const [index, comment] of comments.entries()) {
        const own = hiddenMarker(`${marker}-${index}`);
        if (!posted.has(own) && !(version && (await postComment(iid, version, comment, own)))) refused.push(comment);
      }
      const body = `${bodyWith(refused)}\n\nThis is a review of ${commit}.`;
      return toReview(iid, await call(`POST ${MERGE_REQUEST}/notes`, { iid, body }, { isRepeatable: false }));
    },

    async findStatus(commit, name) {
      const statuses = list<{ id: number; description: string | null }>(
        'GET /projects/{id}/repository/commits/{sha}/statuses',
        { sha: commit, name },
      );
      let latest;
      for await (const status of statuses) if (status.id > (latest?.id ?? 0)) latest = status;
      return latest && { description: latest.description ?? '' };
    },
    async setStatus(commit, { name, state, description, pr }) {
      const post = (ref?: string) =>
        call('POST /projects/{id}/statuses/{sha}', { sha: commit, name, state: STATES[state], description, ref });
      await post().catch(async (error: unknown) => {
        // Another launch's status of this name is pending already.
        if (statusOf(error) === 400 && state === 'pending' && /Cannot transition/.test(messageOf(error))) return;
        // A status needs a ref, and GitLab finds none for a fork's commit that has no pipeline.
        if (statusOf(error) !== 404 || pr === undefined) throw error;
        await post(`refs/merge-requests/${pr}/head`);
      });
    },
  };
}

function toPullRequest({ iid: number, web_url: url, description }: MergeRequest): PullRequest {
  return { number, url, body: description ?? '' };
}
