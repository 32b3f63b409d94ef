import { afterAll, expect, test } from '@jest/globals';
import { GITLAB_TOKEN, startGitlab } from '../support/gitlab.ts';
import { reviewer } from '../support/programs.ts';
import { sh, useInProcessSite } from '../support/site.ts';

let gitlab: Awaited<ReturnType<typeof startGitlab>>;
afterAll(() => gitlab.close());
const site = useInProcessSite({
  env: { GITLAB_TOKEN },
  async config() {
    gitlab = await startGitlab(site.path('gitlab'));
    return { credentials: [{ host: gitlab.host, forge: 'gitlab', tokenEnv: 'GITLAB_TOKEN' }] };
  },
});

test("a merge request is opened once, and a fork's of the same branch name is not taken for it", async () => {
  const publish = { branch: 'work', pullRequest: { title: 'Add work', draft: true, labels: ['a', 'b'] } };
  const launch = await site.start({ repo: gitlab.repo, agent: sh('touch work.txt'), publish });
  const url = `${gitlab.url}/group/subgroup/app/-/merge_requests/8`;
  expect((await launch.result()).published?.pullRequest).toEqual({ number: 8, url });
  expect((await launch.push({ branch: 'work', openPr: true })).pullRequest).toEqual({ number: 8, url, isNew: false });
  expect(gitlab.state.mergeRequests.slice(1)).toMatchObject([
    { title: 'Draft: Add work', target_branch: 'main', add_labels: ['a', 'b'] },
  ]);
});

test("a review's threads are on the verified version, and none is posted twice after a failure half way", async () => {
  const { remote, state } = gitlab;
  const head = remote.commit(
    'refs/merge-requests/7/head',
    { 'a.txt': 'new\na\n', 'collapsed.txt': 'x\n' },
    remote.root,
  );
  remote.git('update-ref', '-d', 'refs/pull/7/head');
  const shas = { base_commit_sha: remote.root, start_commit_sha: remote.main };
  state.versions.push({ ...shas, head_commit_sha: remote.pr }, { ...shas, head_commit_sha: head });
  const comments = [
    ['a.txt', 1],
    ['a.txt', 2],
    ['collapsed.txt', 1],
  ].map(([path, line]) => ({ path, line, body: `${path} ${line}` }));
  state.afterCall = ({ route }) => {
    if (!route.endsWith('/discussions')) return undefined;
    state.notes.push(...Array.from({ length: 120 }, (_, index) => ({ id: 1000 + index, body: 'Later' })));
    state.afterCall = undefined;
    return 500;
  };
  const publish = { review: 'review.json', status: 'review' };
  const launch = await site.start({ repo: gitlab.repo, pr: 7, publish, ...reviewer({ body: 'Summary', comments }) });
  expect((await launch.result()).failure).toMatchObject({
    code: 'PUBLISH_FAILED',
    message: expect.stringContaining('GitLab answered 500'),
  });
  expect((await launch.publish()).published.review?.url).toMatch(/merge_requests\/7#note_\d+$/);

  const position = {
    position_type: 'text',
    base_sha: remote.root,
    start_sha: remote.main,
    head_sha: head,
    old_path: 'a.txt',
    new_path: 'a.txt',
  };
  expect(
    state.notes.filter(({ body }) => body !== 'Later').map(({ body, position: at }) => [body.replace(/.*\n/, ''), at]),
  ).toEqual([
    ['a.txt 1', { ...position, new_line: 1 }],
    ['a.txt 2', { ...position, new_line: 2, old_line: 1 }],
    [`Summary\n\n\`collapsed.txt:1\`\n\ncollapsed.txt 1\n\nThis is a review of ${head}.`, undefined],
  ]);
  expect(state.statuses.map(({ status, ref }) => [status, ref])).toEqual(
    ['failed', 'success'].map((it) => [it, 'refs/merge-requests/7/head']),
  );
});
