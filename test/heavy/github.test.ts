import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { findUndescribed } from '../support/api-description.ts';
import { git } from '../support/git.ts';
import { LFS_ATTRIBUTES, lfsPointer } from '../support/lfs.ts';
import { useManagedSite } from '../support/managed.ts';
import { reviewer, writeProgram } from '../support/programs.ts';
import { ROOT } from '../support/sandbox.ts';
import { sh } from '../support/site.ts';
import { awaitFile, linesOf, until } from '../support/wait.ts';

const { site, github, hostHelperCalls } = useManagedSite({
  hasTls: true,
  env: { GH_ENTERPRISE_TOKEN: 'the-hosts-token', SHELL: '/bin/bash' },
  timing: { workerWait: '2s', heartbeat: '3s' },
});
const apiCalls = () =>
  github().asked.filter((path) => path.startsWith('/api/v3/repos') && !path.endsWith('installation'));

test('the real gh gets a token from any shell, and is not run where the broker refuses or is unreachable', async () => {
  const { url, name } = github().repository();
  const [away, outcome] = [site.path(), site.path()];
  for (const file of ['.profile', '.bashrc']) writeFileSync(join(site.env.HOME ?? '', file), 'PATH=/usr/bin:/bin\n');
  const call = `gh api repos/${name} --jq .full_name`;
  const agent = {
    command: ['sh', '-lc', `${call}; ${awaitFile(away)}; said=$(${call} 2>&1); echo "$? $said" >'${outcome}'`],
  };
  const launch = await site.slipway.launch({ repo: url, setup: `bash -lc '${call}'`, agent });
  await until(async () => (await site.log(launch.id)) === `${name}\n${name}\n`);
  const terminal = await launch.shell();
  terminal.stdin.write(`${call} | tr a-z A-Z; exit\n`);
  expect((await terminal.stdout.toArray()).join('')).toContain(name.toUpperCase());
  const isRefused = async (args: string[], env = {}) =>
    (await launch.exec(['gh', ...args, '--help'], { env })).stderr.includes('is not sent to');
  const refusals = await Promise.all([
    isRefused(['api', '--hostname', 'localhost:1', 'user']),
    isRefused(['api', 'https://127.0.0.1:1/user']),
    isRefused(['pr', 'list'], { GH_REPO: 'localhost:1/acme/app' }),
    isRefused(['pr', 'view', '-c', 'https://localhost:1/acme/app/pull/1']),
    isRefused(['issue', 'close', '1', '-c', 'https://localhost:1/log']),
    isRefused(['issue', 'list', '--search', 'https://localhost:1/acme/app/pull/1']),
  ]);
  expect(refusals).toEqual([true, true, true, true, false, false]);

  await site.killWorker();
  writeFileSync(away, '');
  expect(await until(() => linesOf(outcome)[0])).toMatch(/^4 slipway: The worker is unreachable/);
  await site.startWorker();
  await launch.result();
  expect(await launch.exec(['sh', '-c', call])).toMatchObject({
    exitCode: 4,
    stderr: expect.stringContaining('lease has ended'),
  });
  // Three calls of gh, and the worker's check that its new token is accepted.
  expect(apiCalls()).toHaveLength(4);
});

test("LFS files are fetched and pushed with the launch's tokens", async () => {
  const remote = github().repository();
  const [before, after] = [lfsPointer('before'), lfsPointer('after')];
  github().state.lfs.set(`${remote.name} ${before.oid}`, Buffer.from('before'));
  remote.commit('refs/heads/main', { '.gitattributes': LFS_ATTRIBUTES, 'big.bin': before.text }, remote.main);
  const { id } = await site.run({ repo: remote.url, agent: sh('cat big.bin; printf after >big.bin') });
  const { branch } = await site.slipway.get(id).push();
  expect([await site.log(id), `${remote.git('show', `${branch}:big.bin`)}\n`]).toEqual(['before', after.text]);
  expect([String(github().state.lfs.get(`${remote.name} ${after.oid}`)), hostHelperCalls()]).toEqual(['after', 0]);
});

test('a worker that is killed as its push arrives pushes once, though the branch has moved on, and opens one pull request', async () => {
  const remote = github().repository();
  const [arrived, release] = [site.path(), site.path()];
  writeProgram(`${remote.path}/hooks`, 'post-receive', `echo pushed >>'${arrived}'; ${awaitFile(release)}`);
  const { id, branch = '' } = await site.run({ repo: remote.url, agent: sh('touch work') });
  const pushing = site.slipway.get(id).push({ openPr: true });
  await until(() => linesOf(arrived).length > 0);
  await site.killWorker();
  writeFileSync(release, '');
  const commit = git(remote.path, 'rev-parse', branch);
  const later = remote.commit(`refs/heads/${branch}`, { 'later.txt': '' }, commit);
  await site.startWorker();
  expect(await pushing).toMatchObject({ commit, pullRequest: { isNew: true } });
  expect([remote.git('rev-parse', branch), linesOf(arrived)]).toEqual([later, ['pushed']]);
});

test('a worker that is killed as the forge answers publishes one review, and one pull request', async () => {
  const { url, name } = github().repository();
  const { state } = github();
  let restarted: Promise<unknown> = Promise.resolve();
  state.afterCall = async ({ method, route }) => {
    if (method !== 'POST' || !/(?:reviews|pulls)$/.test(route)) return undefined;
    await site.killWorker();
    restarted = site.startWorker();
  };
  const review = reviewer({ body: 'Fine', comments: [{ path: 'fork.txt', line: 1, body: 'A remark' }] });
  const reviewed = await site.run({
    repo: url,
    pr: 7,
    ...review,
    publish: { review: 'review.json', status: 'review' },
  });
  await restarted;
  const pullRequest = { draft: true, labels: ['agent'] };
  const opened = await site.run({ repo: url, agent: sh('touch work'), publish: { pullRequest } });
  state.afterCall = undefined;
  expect([reviewed.published?.review?.id, state.reviews.length]).toEqual([1, 1]);
  expect(state.pulls.filter(({ repository }) => repository === name)).toMatchObject([
    { ...pullRequest, number: opened.published?.pullRequest?.number },
  ]);
});

test("all that Slipway sent to the stand-in, and all that it answered, is in GitHub's description of its API", async () => {
  await site.json(['doctor']);
  const path = join(ROOT, 'node_modules/.cache/github/package/generated/api.github.com.json');
  const { exchanges } = github().state;
  expect(new Set(exchanges.map(({ method, route }) => method + route)).size).toBeGreaterThanOrEqual(11);
  expect(findUndescribed(JSON.parse(readFileSync(path, 'utf8')), exchanges)).toEqual([]);
});
