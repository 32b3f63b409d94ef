// The programs of docs/guides, as a user runs them: with a real Gitea, real Claude Code and a stand-in model.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { git } from '../support/git.ts';
import { startGitea } from '../support/gitea.ts';
import { startModel } from '../support/model.ts';
import { writeProgram } from '../support/programs.ts';
import { CLI, ROOT } from '../support/sandbox.ts';
import { useSite } from '../support/site.ts';
import { until } from '../support/wait.ts';

if (!process.env.TEST_ENGINES) throw new Error('Run real agents through test/support/sealed.');

const [gitea, model] = await Promise.all([startGitea(), startModel()]);
afterAll(() => Promise.all([gitea.close(), model.close()]));
const site = useSite({
  // The workflow of the second guide uses the default task queue.
  taskQueue: 'slipway',
  env: {
    PATH: `${ROOT}/node_modules/.cache/agents/node_modules/.bin:${process.env.PATH}`,
    GITEA_TOKEN: gitea.tokens.bot,
    ...{
      ANTHROPIC_API_KEY: 'key-of-claude',
      ANTHROPIC_BASE_URL: model.url,
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
    },
  },
  config: () => ({ credentials: [{ host: gitea.host, forge: 'gitea', tokenEnv: 'GITEA_TOKEN' }] }),
});
const WEBHOOK_SECRET = 'the-secret-of-the-webhook';

async function createRepository(name: string): Promise<string> {
  await gitea.api('author', 'POST', '/user/repos', { name, private: true, auto_init: true, default_branch: 'main' });
  await gitea.api('author', 'PUT', `/repos/author/${name}/collaborators/bot`, { permission: 'write' });
  return `/repos/author/${name}`;
}

/** The sandbox ends it with the tests. */
function start([program, ...args]: string[], env: object, cwd = ROOT) {
  const child = spawn(program, args, { cwd, env: { ...site.env, ...env } });
  const output = { text: '' };
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output.text += chunk));
  const untilPrinted = (pattern: RegExp) =>
    until(() => {
      if (child.exitCode) throw new Error(output.text);
      return pattern.exec(output.text);
    });
  return { child, output, untilPrinted };
}

/** Starts an example's server, and has Gitea send it a repository's events. */
async function serve(example: string, repository: string, env = {}) {
  const server = start([process.execPath, '--import=tsx', example], { WEBHOOK_SECRET, PORT: '0', ...env });
  const [, url] = await server.untilPrinted(/Listening on (\S+)/);
  const config = { url, content_type: 'json', secret: WEBHOOK_SECRET };
  await gitea.api('author', 'POST', `${repository}/hooks`, {
    type: 'gitea',
    active: true,
    config,
    events: ['issues', 'pull_request'],
  });
  return { ...server, url };
}

test('the review bot takes only signed events, and posts the review of a sandboxed agent', async () => {
  const repository = await createRepository('reviewed');
  const { url, child, untilPrinted } = await serve('examples/review-bot.ts', repository);
  const forged = await fetch(url, {
    method: 'POST',
    body: '{}',
    headers: { 'x-hub-signature-256': `sha256=${'0'.repeat(64)}` },
  });
  expect(forged.status).toBe(401);

  const file = { new_branch: 'change', content: btoa('one\ntwo\n') };
  const { commit } = await gitea.api('author', 'POST', `${repository}/contents/new.txt`, file);
  const review = { body: 'One thing.', comments: [{ path: 'new.txt', line: 2, body: 'Why two?' }] };
  const title = `run«echo ${btoa(JSON.stringify(review))} | base64 -d >review.json»`;
  const { number } = await gitea.api('author', 'POST', `${repository}/pulls`, { head: 'change', base: 'main', title });
  const [, id] = await untilPrinted(/^200 (review-\S+)/m);
  expect(await site.slipway.get(id).result()).toMatchObject({
    state: 'completed',
    executor: 'sandbox',
    spend: { tokens: 214 },
  });
  expect(await gitea.list(`${repository}/pulls/${number}/reviews`)).toMatchObject([
    { commit_id: commit.sha, body: expect.stringContaining('One thing.'), comments_count: 1 },
  ]);
  expect(await gitea.api('bot', 'GET', `${repository}/commits/${commit.sha}/status`)).toMatchObject({
    state: 'success',
  });
  child.kill();
});

test("an issue becomes a pull request, whose review is addressed on top of a person's commit", async () => {
  const repository = await createRepository('solved');
  const env = { TRUSTED_USERS: 'author', CHECK: 'test -e fix.txt' };
  const { child, untilPrinted } = await serve('examples/issue-to-pr/main.ts', repository, env);
  // The first try changes two files, and the third never passes.
  const body = 'run«case $SLIPWAY_ID in *1) touch fix.txt extra.txt;; *2) touch fix.txt;; esac»';
  const issue = await gitea.api('author', 'POST', `${repository}/issues`, { title: 'Fix it', body });
  const [, workflowId] = await untilPrinted(/Started (\S+)\./);
  const pull = await until(async () => (await gitea.list(`${repository}/pulls`))[0]);
  expect(pull).toMatchObject({ title: 'Fix it', head: { ref: `slipway/${workflowId}-try-2` } });

  const PULL = `${repository}/pulls/${pull.number}`;
  await gitea.api('author', 'POST', `${repository}/contents/theirs.txt`, {
    branch: pull.head.ref,
    content: btoa('theirs'),
  });
  await gitea.api('author', 'POST', `${PULL}/reviews`, {
    event: 'REQUEST_CHANGES',
    body: 'run«cp theirs.txt copy.txt»',
  });
  await until(async () => (await gitea.list(`${PULL}/files`)).length === 3);
  await until(() =>
    gitea.api('author', 'POST', `${PULL}/merge`, { Do: 'merge' }).then(
      () => true,
      () => false,
    ),
  );
  expect(await site.client.workflow.getHandle(workflowId).result()).toEqual({
    pullRequest: pull.html_url,
    log: [
      ...['completed', 'completed', 'CHECK_FAILED'].map((it, at) => `${workflowId}-try-${at + 1}: ${it}`),
      'review: pushed',
    ],
  });
  expect((await gitea.api('author', 'GET', `${repository}/issues/${issue.number}`)).state).toBe('closed');
  child.kill('SIGKILL');
});

test('five agents work side by side, one is steered, two are taken and three dropped', async () => {
  await createRepository('laptop');
  const [checkout, tasks, bin] = [site.path('checkout'), site.path(), site.path()];
  git(
    '/',
    '-c',
    `http.extraHeader=Authorization: token ${gitea.tokens.author}`,
    'clone',
    `${gitea.url}/author/laptop.git`,
    checkout,
  );
  // The second agent never finishes by itself.
  const lines = [1, 2, 3, 4, 5].map((number) => `run«touch ${number}.txt${number === 2 ? '; tail -f 2.txt' : ''}»`);
  writeFileSync(tasks, lines.join('\n'));
  writeProgram(bin, 'slipway', `exec '${process.execPath}' '${CLI}' "$@"`);

  const { child, output, untilPrinted } = start(
    [join(ROOT, 'examples/five-agents.sh'), tasks],
    { PATH: `${bin}:${site.env.PATH}` },
    checkout,
  );
  await untilPrinted(/Steer one/);
  const worktrees = join(checkout, '.slipway/worktrees');
  await until(() => readdirSync(worktrees).some((name) => existsSync(join(worktrees, name, '2.txt'))));
  child.stdin.end('2 run«touch steered.txt»\n\n2 4\n');
  expect([(await once(child, 'close'))[0], output.text]).toEqual([0, expect.stringContaining('interrupts the turn')]);
  expect(git(checkout, 'ls-files').split('\n')).toEqual(['2.txt', '4.txt', 'README.md', 'steered.txt']);
  expect([git(checkout, 'status', '--porcelain'), git(checkout, 'branch', '--list', 'slipway/*')]).toEqual(['', '']);
});
