import { mkdirSync } from 'node:fs';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { startForge } from './forge.ts';
import { sampleRemote } from './git.ts';
import type { Exchange } from './github.ts';
import { pageOf } from './github-pulls.ts';

export const GITLAB_TOKEN = 'the-gitlab-token';
const [PROJECT, PROJECT_ID] = ['group/subgroup/app', 1];

/**
 * A stand-in for a GitLab server with one private project, whose merge request 7 comes from a fork. Git is served by the
 * real `git http-backend`.
 */
export async function startGitlab(root: string) {
  mkdirSync(root, { recursive: true });
  const remote = sampleRemote(join(root, `${PROJECT}.git`));
  const state = {
    mergeRequests: [{ iid: 7, source_project_id: 2, source_branch: 'work', title: 'From a fork' }] as Record<
      string,
      unknown
    >[],
    /** Those of merge request 7, newest first. */
    versions: [] as { head_commit_sha: string; base_commit_sha: string; start_commit_sha: string }[],
    notes: [] as { id: number; body: string; position?: Record<string, unknown> }[],
    statuses: [] as { id: number; sha: string; name: string; status: string; description: string; ref?: string }[],
    exchanges: [] as Exchange[],
    /** A status that this returns replaces the answer, after the call has taken effect. */
    afterCall: undefined as ((exchange: Exchange) => number | undefined) | undefined,
  };
  const show = ({ iid, source_project_id, description = null }: Record<string, unknown>) => ({
    ...{ iid, source_project_id, description },
    web_url: `${forge.url}/${PROJECT}/-/merge_requests/${iid}`,
  });
  const addNote = ({ body, position }) => {
    state.notes.push({ id: state.notes.length + 1, body, position });
    return { id: state.notes.length, body };
  };
  const mergeRequest = (iid: string) => state.mergeRequests.find((it) => it.iid === Number(iid)) ?? {};

  function setStatus(sha: string, { name, state: status, description, ref }): [number, object] {
    if (ref === undefined && remote.git('branch', '--contains', sha) === '')
      return [404, { message: '404 References for commit Not Found' }];
    const pending = state.statuses.find((it) => it.sha === sha && it.name === name && it.status === 'pending');
    if (pending && status === 'pending')
      return [400, { message: 'Cannot transition status via :enqueue from :pending' }];
    const id = pending?.id ?? state.statuses.length + 1;
    state.statuses[id - 1] = { id, sha, name, status, description, ref };
    return [200, { id, name, status }];
  }

  /** By the paths of GitLab's description of its API. */
  const routes: Record<string, (key: string, fields: never) => [number, object]> = {
    'GET ': () => [200, { id: PROJECT_ID }],
    'GET /merge_requests': (_, { source_branch }) => [
      200,
      state.mergeRequests.filter((it) => it.source_branch === source_branch).map(show),
    ],
    'POST /merge_requests'(_, fields: object) {
      const iid = 7 + state.mergeRequests.length;
      state.mergeRequests.push({ iid, source_project_id: PROJECT_ID, ...fields });
      return [201, show(mergeRequest(String(iid)))];
    },
    'GET /merge_requests/{merge_request_iid}': (iid) => [200, show(mergeRequest(iid))],
    'PUT /merge_requests/{merge_request_iid}': (iid, fields) => [200, show(Object.assign(mergeRequest(iid), fields))],
    'GET /merge_requests/{merge_request_iid}/versions': () => [200, state.versions],
    'GET /merge_requests/{noteable_id}/notes': () => [200, state.notes.map(({ id, body }) => ({ id, body })).reverse()],
    'POST /merge_requests/{noteable_id}/notes': (_, fields) => [201, addNote(fields)],
    'POST /merge_requests/{noteable_id}/discussions': (_, fields: { body: string; position: { new_path: string } }) =>
      fields.position.new_path === 'collapsed.txt'
        ? [400, { message: '400 Bad request - Note {:line_code=>["must be a valid line code"]}' }]
        : [201, { id: String(addNote(fields).id) }],
    'GET /repository/commits/{sha}/statuses': (sha, { name }) => [
      200,
      state.statuses.filter((it) => it.sha === sha && it.name === name),
    ],
    'POST /statuses/{sha}': setStatus,
  };

  async function serveApi(request: IncomingMessage, response: ServerResponse) {
    const { pathname, searchParams } = new URL(request.url ?? '', forge.url);
    const sent = await text(request);
    const [query, body] = [Object.fromEntries(searchParams), sent ? JSON.parse(sent) : undefined];
    const called = `${request.method} ${pathname.replace(`/api/v4/projects/${encodeURIComponent(PROJECT)}`, '')}`;
    const match = (route: string) => new RegExp(`^${route.replace(/\{\w+\}/, '(\\w+)')}$`).exec(called);
    const route = Object.keys(routes).find(match);
    const isAllowed = request.headers.authorization === `Bearer ${GITLAB_TOKEN}`;
    const [status, whole] = !isAllowed
      ? [401, { message: '401 Unauthorized' }]
      : route
        ? routes[route](match(route)?.[1] ?? '', (body ?? query) as never)
        : [404, { error: '404 Not Found' }];
    const { items: answer = whole, nextPage } = Array.isArray(whole) ? pageOf(whole, query) : {};
    const exchange = {
      method: request.method ?? '',
      route: `/api/v4/projects/{id}${route?.split(' ')[1]}`,
      query,
      body,
      status,
      answer,
    };
    state.exchanges.push(exchange);
    response.writeHead(state.afterCall?.(exchange) ?? status, {
      'content-type': 'application/json',
      'x-next-page': nextPage || '',
    });
    response.end(JSON.stringify(answer));
  }

  const forge = await startForge(root, {
    intercept: (request, response) => request.url?.startsWith('/api/') === true && Boolean(serveApi(request, response)),
  });
  forge.login = `x-access-token:${GITLAB_TOKEN}`;
  return Object.assign(forge, { state, remote, repo: `${forge.url}/${PROJECT}.git` });
}
