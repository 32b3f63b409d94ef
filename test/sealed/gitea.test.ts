// The whole path from a request to a pull request or a review, through the command line, against a real Gitea.
import { readFileSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { startGitea } from '../support/gitea.ts';
import { reviewer, talker, TALKER } from '../support/programs.ts';
import { sh, useSite } from '../support/site.ts';
import { awaitFile, until } from '../support/wait.ts';

const gitea = await startGitea();
afterAll(() => gitea.close());
const site = useSite({
  env: { GITEA_TOKEN: gitea.tokens.bot },
  config: () => ({ agents: TALKER, credentials: [{ host: gitea.host, forge: 'gitea', tokenEnv: 'GITEA_TOKEN' }] }),
});
const [repo, REPO] = [`${gitea.url}/author/app.git`, '/repos/author/app'];

/** Has the author open a pull request that adds a file. */
async function openPull(branch: string) {
  const file = { new_branch: branch, content: btoa('one\ntwo\n') };
  const { commit } = await gitea.api('author', 'POST', `${REPO}/contents/${branch}.txt`, file);
  const { number } = await gitea.api('author', 'POST', `${REPO}/pulls`, { head: branch, base: 'main', title: branch });
  return { pr: number as number, head: commit.sha as string };
}

const statusesOf = async (commit: string) =>
  (await gitea.list(`${REPO}/commits/${commit}/statuses?sort=highestindex`)).map(
    ({ status, description }) => `${status}: ${description}`,
  );

beforeAll(async () => {
  await gitea.api('author', 'POST', '/user/repos', {
    name: 'app',
    private: true,
    auto_init: true,
    default_branch: 'main',
  });
  await gitea.api('author', 'PUT', `${REPO}/collaborators/bot`, { permission: 'write' });
  await gitea.api('author', 'POST', `${REPO}/labels`, { name: 'agent', color: '#000000' });
  await gitea.api('author', 'POST', `${REPO}/issues`, { title: 'Stays open' });
});

test("`run` shows each turn and check, and ends with the pull request, in which the agent's text does nothing", async () => {
  const id = site.id();
  const { env } = talker('Closes #1', 'printf x >>work.txt');
  const flags = [
    ...['--id', id, '--repo', repo, '--agent', 'talker', '--prompt', 'Go'],
    ...Object.entries(env).flatMap((pair) => ['--env', pair.join('=')]),
    ...['--check', 'echo checking; grep -q xx work.txt', '--attempts', '2', '--publish-status', 'slipway'],
    ...['--publish-pr', '--title', 'Add work', '--draft', '--pr-label', 'agent', '--pr-label', 'unknown'],
  ];
  const { exitCode, stderr } = await site.cli(['run', ...flags]);
  const [pull] = await gitea.list(`${REPO}/pulls`);
  expect([exitCode, stderr.split('\n').at(-1)]).toEqual([0, pull.html_url]);
  expect(stderr).toMatch(
    /✗ runCheck .* turn 1 did not pass\n[^]*✓ startAgent .* turn 2\n[^]*checking\n[^]*✓ runCheck .* turn 2 passed\n✓ snapshot .*\n✓ publish /,
  );
  expect(stderr).toContain('does not have these labels: unknown.');
  expect(pull).toMatchObject({
    title: 'WIP: Add work',
    draft: true,
    labels: [{ name: 'agent' }],
    head: { ref: `slipway/${id}` },
  });
  expect(await statusesOf(pull.head.sha)).toEqual([`success: ${id} completed`]);
  expect((await site.activities(id)).slice(-5).map(({ summary }) => summary)).toEqual([
    ...['Send the agent back for turn 2', 'Wait for turn 2 to end', 'Check the work of turn 2'],
    ...["Record the agent's work", 'Publish the work'],
  ]);

  for (const branch of ['second', 'third']) await openPull(branch);
  const again = await site.json(['resume', id]);
  expect(again.value.published).toMatchObject({ pullRequest: { number: pull.number } });
  await gitea.api('author', 'PATCH', `${REPO}/pulls/${pull.number}`, { title: 'Add work' });
  await until(() =>
    gitea.api('author', 'POST', `${REPO}/pulls/${pull.number}/merge`, { Do: 'merge' }).then(
      () => true,
      () => false,
    ),
  );
  expect((await gitea.api('author', 'GET', `${REPO}/issues/1`)).state).toBe('open');
  expect((await site.cli(['resume', id, '--check', 'false', '--attempts', '1'])).exitCode).toBe(3);
});

test('a review is posted on its lines, is found again on a later page, and leaves out what a failed call left pending', async () => {
  const { pr, head } = await openPull('reviewed');
  const REVIEWS = `${REPO}/pulls/${pr}/reviews`;
  for (const body of ['One', 'Two', 'Three']) await gitea.api('author', 'POST', REVIEWS, { event: 'COMMENT', body });
  const left = { path: 'reviewed.txt', new_position: 1, body: '<!-- slipway:comment -->\nLeft over' };
  await gitea.api('bot', 'POST', REVIEWS, { event: 'PENDING', body: 'Pending', comments: [left] });
  const comments = [
    { path: 'reviewed.txt', line: 2, body: 'On two' },
    { path: 'README.md', line: 1, body: 'Outside' },
  ];
  const launch = await site.start({
    repo,
    pr,
    ...reviewer({ body: 'Summary', comments }),
    publish: { review: 'review.json' },
  });
  const { published } = await launch.result();

  // As if the worker had died before it recorded the answer.
  const path = site.home.record(launch.id);
  const record = JSON.parse(readFileSync(path, 'utf8'));
  delete record.runs[0].publication.published;
  writeFileSync(path, JSON.stringify(record));
  expect((await site.cli(['publish', launch.id])).stdout).toBe(`Published ${launch.id}.\n${published?.review?.url}`);
  const own = (await gitea.list(REVIEWS)).filter(({ user }) => user.login === 'bot');
  expect(own).toMatchObject([
    { id: published?.review?.id, state: 'COMMENT', commit_id: head, body: expect.stringContaining('Outside') },
  ]);
  expect(await gitea.api('bot', 'GET', `${REVIEWS}/${own[0].id}/comments`)).toMatchObject([
    { path: 'reviewed.txt', position: 2 },
  ]);
});

test('a superseded launch says so in its status, and posts no review', async () => {
  const { pr, head } = await openPull('superseded');
  const request = { repo, pr, group: site.id(), publish: { review: 'review.json', status: 'review' } };
  const older = await site.slipway.launch({ ...request, agent: sh(awaitFile('never')) });
  await gitea.api('author', 'POST', `${REPO}/contents/more.txt`, { branch: 'superseded', content: btoa('more') });
  const { commit } = await gitea.api('author', 'GET', `${REPO}/branches/superseded`);
  const newer = await site.run({
    ...request,
    ...reviewer({ body: 'Fine' }),
    expectSha: commit.id,
    timeouts: { ref: '1m' },
  });
  await older.result();
  expect(await statusesOf(head)).toEqual([
    `pending: ${older.id} is running`,
    `error: ${older.id} was superseded by ${newer.id}`,
  ]);
  expect(await gitea.list(`${REPO}/pulls/${pr}/reviews`)).toMatchObject([{ commit_id: commit.id }]);
});
