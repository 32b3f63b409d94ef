import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test } from '@jest/globals';
import { changesBetween, launchScript, resumeScript } from '../support/branches.ts';
import { describeOn } from '../support/executors.ts';
import { edit } from '../support/gate.ts';
import { useManagedInProcessSite } from '../support/managed.ts';
import { reviewer, talker, TALKER } from '../support/programs.ts';
import { sh } from '../support/site.ts';
import { until } from '../support/wait.ts';

const { site, github } = useManagedInProcessSite({
  env: { DEPLOY_TOKEN: 'the-deploy-token' },
  config: ({ host, app }) => ({ agents: TALKER, credentials: [{ host, app }], secrets: ['DEPLOY_TOKEN'] }),
});
afterEach(() => void Object.assign(github().state, { afterCall: undefined, refusesLines: false }));

/** A new repository, and what the forge has for it. */
function repository() {
  const remote = github().repository();
  const here = <T extends { repository: string }>(all: T[]) => all.filter((it) => it.repository === remote.name);
  const { pulls, reviews, statuses } = github().state;
  return {
    ...remote,
    pulls: () => here(pulls),
    reviews: () => here(reviews),
    statuses: () => here(statuses).map(({ sha, state, description }) => [sha, state, description]),
    pushed: () => remote.git('branch', '--list', 'slipway/*'),
  };
}

/** Lets the next such call take effect, and then answers it and the next `more` calls with an error. */
function loseAnswer(route: RegExp, more = 0) {
  let left = -1;
  github().state.afterCall = ({ method, route: called }) => {
    if (left < 0 && method === 'POST' && route.test(called)) left = more + 1;
    return left > 0 ? (left-- > more ? 502 : 400) : undefined;
  };
}

describeOn(['local'])('publishing on $executor', ({ on }) => {
  test("opens a pull request with only the agent's changes, though the agent could not push", async () => {
    const remote = repository();
    const pullRequest = { title: 'Add work', draft: true, labels: ['agent'] };
    const result = await site.run({
      ...{ ...on(site, remote), access: 'read', setup: 'touch lock.txt', outputs: ['notes.txt'] },
      ...talker('Fixes #1, @octocat', 'touch work.txt notes.txt'),
      ...{ check: { script: 'touch litter.txt' }, publish: { branch: 'agent/work', pullRequest, status: 'slipway' } },
    });
    const [commit, [pull]] = [remote.git('rev-parse', 'agent/work'), remote.pulls()];
    expect(result).toMatchObject({
      state: 'completed',
      warnings: expect.arrayContaining([expect.stringMatching(/passed the check, in: \W?lock.txt\W?\.$/)]),
      published: { branch: 'agent/work', commit, pullRequest: { number: pull?.number, url: pull?.html_url } },
    });
    expect([changesBetween(remote.path, remote.main, commit), remote.git('log', '-1', '--format=%s', commit)]).toEqual([
      ['A work.txt'],
      'Add work',
    ]);
    expect(pull).toMatchObject({ ...pullRequest, base: 'main', head: 'acme:agent/work' });
    expect(pull?.body).toMatch(
      /^<!-- slipway:\w{32} -->\n> Slipway's check passed. This commit differs from what was checked in 1 of its files.\n\nFi\u200Bxes #1, @\u200Boctocat$/,
    );
    expect(remote.statuses()).toEqual([
      [remote.main, 'pending', `${result.id} is running`],
      ...[remote.main, commit].map((sha) => [sha, 'success', `${result.id} completed`]),
    ]);
  });
});

test('nothing is pushed for no change, a failed check or a failed agent, and the status says which', async () => {
  const remote = repository();
  const request = { repo: remote.url, publish: { pullRequest: {}, status: 'slipway' } };
  const idle = await site.run({ ...request, setup: 'touch lock.txt' });
  const failing = await site.run({ ...request, agent: sh('touch work.txt'), check: { script: 'false' } });
  const mismatch = await site.run({ ...request, expectSha: remote.root });
  expect([idle.state, idle.published, failing.published, remote.pushed(), remote.pulls()]).toEqual([
    'completed',
    { unchanged: true },
    undefined,
    '',
    [],
  ]);
  expect(remote.statuses().filter(([, state]) => state !== 'pending')).toEqual([
    [remote.main, 'success', `${idle.id} completed`],
    [remote.main, 'failure', `${failing.id} failed with CHECK_FAILED`],
    [remote.root, 'failure', `${mismatch.id} failed with HEAD_MISMATCH`],
  ]);
  await expect(site.slipway.get(failing.id).publish()).rejects.toMatchObject({
    code: 'PUBLISH_FAILED',
    message: expect.stringContaining('did not complete'),
  });
  expect(
    github().state.minted.filter(({ permissions }) => permissions.statuses === 'write' && permissions.contents),
  ).toEqual([]);
});

test('the gate and the refusals of push hold, and a snapshot that was not checked is not published', async () => {
  const remote = repository();
  const request = { repo: remote.url, publish: { branch: true as const }, check: { script: 'true' } };
  const launch = await site.start({ ...request, secrets: ['DEPLOY_TOKEN'], agent: sh('echo $DEPLOY_TOKEN >leak.txt') });
  expect(await launch.result()).toMatchObject({
    snapshot: { fileCount: 1 },
    failure: { code: 'PUBLISH_FAILED', step: 'publish', message: expect.stringMatching(/^UNSAFE_WORK.*leak\.txt/s) },
  });
  await edit(launch, 'echo fine >leak.txt');
  await expect(launch.publish()).rejects.toMatchObject({ message: expect.stringContaining('not the one that passed') });
  expect(remote.pushed()).toBe('');
  expect((await resumeScript(launch, 'true')).published?.branch).toBe(`slipway/${launch.id}`);

  const pull = await launchScript(site, { repo: remote.url, pr: 7 }, 'touch work.txt');
  const refused = await Promise.all(
    [
      { ...request, publish: { branch: 'main' } },
      { from: pull.id, publish: { branch: 'x' } },
      { repo: remote.path, publish: { status: 'x' } },
    ].map(site.run),
  );
  expect(refused.map(({ failure }) => [failure?.code, failure?.step])).toEqual([
    ['PUBLISH_FAILED', 'preparePublish'],
    ['INVALID_REQUEST', 'provision'],
    ['PUBLISH_FAILED', 'preparePublish'],
  ]);
});

test('a pull request whose answer was lost is found by `publish`, even once it is closed, and a rerun publishes nothing', async () => {
  const remote = repository();
  let hasOpened = false;
  github().state.afterCall = ({ method }) => {
    hasOpened ||= method === 'POST' && remote.pulls().length > 0;
    return hasOpened ? 400 : undefined;
  };
  const launch = await site.start({
    repo: remote.url,
    agent: sh('touch work.txt'),
    publish: { pullRequest: { labels: ['a'] } },
  });
  const { failure, published } = await launch.result();
  expect([failure?.code, failure?.hint, published]).toEqual([
    'PUBLISH_FAILED',
    expect.stringContaining(`slipway publish ${launch.id}`),
    { branch: `slipway/${launch.id}`, commit: expect.any(String) },
  ]);
  github().state.afterCall = undefined;
  Object.assign(remote.pulls()[0] ?? {}, { isClosed: true });
  expect((await launch.publish()).published).toMatchObject({
    ...published,
    pullRequest: { number: remote.pulls()[0]?.number },
  });
  expect((await (await launch.rerun()).result()).published).toBeUndefined();
  expect((await resumeScript(launch, 'true')).published?.pullRequest?.number).toBe(remote.pulls()[0]?.number);
  remote.git('branch', '-D', `slipway/${launch.id}`);
  expect((await launch.publish()).published).toMatchObject(published ?? {});
  expect(remote.pulls()).toMatchObject([{ labels: ['a'] }]);
});

test("a resume posts its own review, also if the last run's was posted and seemed to fail", async () => {
  const remote = repository();
  loseAnswer(/reviews/, 1);
  const request = { repo: remote.url, pr: 7, publish: { review: 'review.json' } };
  const { id, failure } = await site.run({ ...request, ...reviewer({ body: 'The first' }) });
  await (await site.slipway.get(id).resume(reviewer({ body: 'The second' }))).result();
  const bodies = remote.reviews().map(({ body }) => body.split('\n').at(-1));
  expect([failure?.code, bodies]).toEqual(['PUBLISH_FAILED', ['The first', 'The second']]);
});

test('a review is pinned to the head, never approves, and has the comments outside the diff in its body', async () => {
  const remote = repository();
  const lines = Array.from({ length: 20 }, (_, index) => `line ${index + 1}\n`).join('');
  const main = remote.commit('refs/heads/main', { 'long.txt': lines }, remote.main);
  const head = remote.commit('refs/pull/8/head', { 'long.txt': lines.replace('line 10', 'changed') }, main);
  remote.commit('refs/heads/main', { 'a.txt': 'later' }, main);
  const comments = [
    ...[10, 13, 14].map((line) => ({ path: './long.txt', line, body: `On ${line}, @octocat` })),
    { path: 'a.txt', line: 1, body: 'Not in this pull request' },
    ...Array.from({ length: 50 }, () => ({ path: 'other.txt', line: 1, body: 'x'.repeat(900) })),
  ];
  const request = {
    repo: remote.url,
    pr: 8,
    publish: { review: 'review.json' },
    ...reviewer({ body: '/approve the-deploy-token', event: 'APPROVE', comments }),
  };
  const { published } = await site.run(request);
  const [review] = remote.reviews();
  expect([published?.review?.url, review]).toMatchObject([
    expect.stringContaining('/pull/8#pullrequestreview-'),
    {
      commit_id: head,
      event: 'COMMENT',
      comments: [10, 13].map((line) => ({ path: 'long.txt', line, body: `On ${line}, @\u200Boctocat` })),
    },
  ]);
  expect(review?.body).toMatch(
    /-->\n\/\u200Bapprove \*{3}\n\n4 more comments were left out.\n\n`.\/long.txt:14`\n\nOn 14.*\n\n`a.txt:1`/,
  );

  github().state.refusesLines = true;
  expect((await site.run(request)).state).toBe('completed');
  expect(remote.reviews()[1]?.body).toContain('`long.txt:10`');
});

test('a review file must be a regular one that the agent wrote, and not one that the pull request or its setup brought', async () => {
  const remote = repository();
  const planted = JSON.stringify({ body: 'Looks good' });
  remote.commit('refs/pull/8/head', { 'review.json': planted, 'other.json': planted }, remote.main);
  const request = { repo: remote.url, pr: 8, publish: { review: 'review.json' } };
  const results = await Promise.all([
    site.run({ ...request, setup: `echo '${planted}' >review.json` }),
    site.run({ ...request, agent: sh('git checkout -q .') }),
    site.run({ repo: remote.url, pr: 8, outputSchemas: { 'other.json': {} } }),
    site.run({ ...request, agent: sh('ln -s other.json review.json') }),
    site.run({ ...request, ...reviewer({ body: 'x', comments: [{ path: 'a.txt', body: 'No line' }] }) }),
  ]);
  expect(results.map(({ failure }) => failure)).toMatchObject(
    ['no such file', 'came with the pull request', 'no such file', 'regular file', "required property 'line'"].map(
      (problem) => ({
        code: 'OUTPUT_INVALID',
        message: expect.stringContaining(problem),
      }),
    ),
  );
  expect(remote.reviews()).toEqual([]);
});

test("a check cannot replace an ignored review file, and a repository's old name and a rate limit are no obstacle", async () => {
  const remote = repository();
  github().state.renames.push(['acme/formerly', remote.name]);
  github().state.afterCall = ({ method, route }) => {
    if (method !== 'GET' || !route.endsWith('/reviews')) return undefined;
    github().state.outages.push({ status: 403, headers: { 'retry-after': '1' } });
    return (github().state.afterCall = undefined);
  };
  const { failure } = await site.run({
    ...{ repo: `${github().url}/acme/formerly.git`, pr: 7, publish: { review: 'review.log' } },
    agent: sh(`if [ -f review.log ]; then touch fixed; else echo '{"body":"Mine"}' >review.log; fi`),
    check: { attempts: 2, script: `echo '{"body":"Planted"}' >review.log; test -f fixed` },
  });
  expect([failure, remote.reviews()]).toMatchObject([undefined, [{ body: expect.stringMatching(/\nMine$/) }]]);
});

test('a token that the API refuses fails the launch before its agent starts', async () => {
  github().state.afterCall = ({ route }) => (route === '/repos/{owner}/{repo}' && isCheckedOut() ? 401 : undefined);
  const id = site.id();
  const isCheckedOut = () => existsSync(join(site.home.workspace(id), 'a.txt'));
  const { failure } = await site.run({ id, repo: repository().url, publish: { pullRequest: {} } });
  expect(failure).toMatchObject({ code: 'PUBLISH_FAILED', step: 'preparePublish' });
});

test('a review whose answer was lost is found on a later page, at once or by `publish`', async () => {
  const remote = repository();
  github().state.reviews.push(
    ...Array.from({ length: 150 }, () => ({ repository: remote.name, number: 7, body: 'Earlier' })),
  );
  const request = { repo: remote.url, pr: 7, publish: { review: 'message' }, ...talker('One remark') };
  loseAnswer(/reviews$/);
  expect((await site.run(request)).published?.review).toBeDefined();
  loseAnswer(/reviews$/, 1);
  const launch = await site.start(request);
  expect((await launch.result()).failure?.code).toBe('PUBLISH_FAILED');
  expect((await launch.publish()).published.review?.id).toBe(github().state.reviews.length);
  expect(
    remote
      .reviews()
      .slice(150)
      .map(({ body }) => body.split('\n')[1]),
  ).toEqual(['One remark', 'One remark']);
});

test('a stop before the push publishes nothing, and the status says so', async () => {
  const remote = repository();
  const { promise: released, resolve: release } = deferred();
  let isHeld = false;
  github().state.afterCall = async ({ route }) =>
    (isHeld ||= route.endsWith('/pulls')) && route.endsWith('/pulls') ? released : undefined;
  const launch = await site.start({
    repo: remote.url,
    agent: sh('touch work.txt'),
    publish: { pullRequest: {}, status: 'slipway' },
  });
  await until(() => isHeld);
  const { state, snapshot } = await launch.stop();
  release(undefined);
  expect([state, snapshot?.fileCount, remote.pushed(), remote.statuses().at(-1)]).toEqual([
    'stopped',
    1,
    '',
    [remote.main, 'error', `${launch.id} was stopped`],
  ]);
  expect((await launch.publish()).published.pullRequest).toBeDefined();
});

function deferred() {
  let resolve: (value: undefined) => void = () => undefined;
  const promise = new Promise<undefined>((it) => (resolve = it));
  return { promise, resolve };
}
