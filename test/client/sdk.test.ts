import { writeFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { execa } from 'execa';
import { freePort } from '../../cli/stack/server.ts';
import { ROOT } from '../support/sandbox.ts';
import { connect, LaunchFailure } from '../support/sdk.ts';
import { sh, useSite } from '../support/site.ts';
import { awaitFile, collect, linesOf, until } from '../support/wait.ts';

const site = useSite();
const agent = { command: ['true'] };

describe('launch', () => {
  test('resolves once the agent runs, and its logs can be followed to the end', async () => {
    const [remote, release] = [site.remote(), site.path()];
    const launch = await site.slipway.launch({
      repo: remote.path,
      pr: 7,
      agent: sh(`echo one; ${awaitFile(release)}; echo two; exit 1`),
    });
    expect(await launch.status()).toMatchObject({ state: 'running', head: remote.pr });
    const pieces = [];
    for await (const text of launch.logs({ follow: true })) {
      pieces.push(text);
      writeFileSync(release, '');
    }
    expect(pieces).toEqual(['one\n', 'two\n']);
    expect(await launch.result()).toMatchObject({ state: 'failed', agent: { exitCode: 1 } });
  });

  test('rejects with a LaunchFailure that has the code, the step and the result', async () => {
    const error = await site.slipway
      .launch({ repo: site.remote().path, pr: 8, agent })
      .catch((thrown: unknown) => thrown);
    expect(error).toBeInstanceOf(LaunchFailure);
    expect(error).toMatchObject({ code: 'REF_NOT_FOUND', step: 'fetchRef', result: { state: 'failed', pr: 8 } });
  });

  test('refuses a password before it reaches Temporal', async () => {
    const id = site.id();
    await expect(site.slipway.launch({ id, repo: 'https://me:secret@forge.invalid/a', agent })).rejects.toMatchObject({
      field: 'repo',
    });
    await expect(site.client.workflow.getHandle(id).describe()).rejects.toThrow('not found');
  });

  test('says that there is no worker and starts nothing, while start leaves the launch for one', async () => {
    const lonely = await connect({ client: site.client, taskQueue: site.id('empty') });
    const request = { id: site.id(), repo: site.remote().path, agent };
    await expect(lonely.launch(request)).rejects.toMatchObject({
      code: 'NO_WORKER',
      hint: expect.stringContaining('slipway worker'),
    });
    await expect(lonely.get(request.id).status()).rejects.toMatchObject({ code: 'LAUNCH_NOT_FOUND' });

    const queued = await lonely.start(request);
    expect((await queued.status()).state).toBe('preparing');
    const waiting = expect(queued.result()).rejects.toThrow('closed');
    await lonely.close();
    await waiting;
  });
});

test('a launch that waits behind a backlog is not unattended, while its queue is polled', async () => {
  const taskQueue = site.id('busy');
  const busy = await connect({ client: site.client, taskQueue });
  const start = () => busy.start({ repo: site.remote().path, agent });
  const [, behind] = [await start(), await start()];
  await until(async () => (await behind.pending()).unattendedMs > 1000);

  const polledAt = Date.now();
  const poll = { namespace: 'default', identity: 'a busy worker', taskQueue: { name: taskQueue } };
  await site.client.withDeadline(polledAt + 60_000, () => site.client.workflowService.pollWorkflowTaskQueue(poll));
  expect((await behind.pending()).unattendedMs).toBeLessThanOrEqual(Date.now() - polledAt);
  await until(async () => (await behind.pending()).unattendedMs > 1000);
});

describe('an id that is started again', () => {
  test('with the same request is the same launch: at once, when finished, and after a resume', async () => {
    const starts = site.path();
    const request = { id: site.id(), repo: site.remote().path, pr: 7, agent: sh(`echo start >>'${starts}'`) };
    const [first, ...others] = await Promise.all([1, 2, 3].map(() => site.run(request)));
    expect([...others, await site.run({ ...request, repo: `${request.repo}/` })]).toEqual([first, first, first]);
    expect(linesOf(starts)).toHaveLength(1);

    await (await site.slipway.get(request.id).resume({ agent })).result();
    expect([(await site.run(request)).run, linesOf(starts).length]).toEqual([2, 1]);
  });

  test('says that it is not new', async () => {
    const request = { id: site.id(), repo: site.remote().path };
    expect([(await site.start(request)).isNew, (await site.start(request)).isNew]).toEqual([true, false]);
  });

  test('is never a retry of a failed launch', async () => {
    const remote = site.remote();
    const request = { id: site.id(), repo: remote.path, pr: 8, agent };
    const failed = await site.run(request);
    remote.git('update-ref', 'refs/pull/8/head', remote.pr);
    await expect(site.slipway.launch(request)).rejects.toMatchObject({ code: 'REF_NOT_FOUND', result: failed });
  });

  test('with another request is LAUNCH_EXISTS, whose hint names resume and rm', async () => {
    const { id, repo = '' } = await site.run({ repo: site.remote().path });
    await expect(site.start({ id, repo, pr: 7 })).rejects.toMatchObject({
      code: 'LAUNCH_EXISTS',
      hint: expect.stringMatching(/resume.* rm /),
    });
  });

  test('is free after a request that the worker refused', async () => {
    const request = { id: site.id(), repo: site.remote().path };
    expect((await site.run({ ...request, executor: 'nowhere' })).failure?.code).toBe('INVALID_REQUEST');
    expect((await site.run(request)).state).toBe('completed');
  });
});

test('following a log fails at once where waiting cannot help', async () => {
  const { id } = await site.run({ repo: site.remote().path });
  for (const [env, code] of [
    [{ SLIPWAY_GATEWAY_TOKEN: 'wrong' }, 'AUTH_FAILED'],
    [{ SLIPWAY_GATEWAY_URL: `http://127.0.0.1:${await freePort()}` }, 'GATEWAY_UNAVAILABLE'],
  ] as const) {
    const slipway = await connect({ client: site.client, env: { ...site.env, ...env } });
    await expect(collect(slipway.get(id).logs({ follow: true }))).rejects.toMatchObject({ code });
  }
});

test('an id is never part of a query unchecked', async () => {
  await expect(site.slipway.get("x' OR WorkflowId != '").status()).rejects.toMatchObject({ code: 'LAUNCH_NOT_FOUND' });
});

test("importing the SDK does not load Temporal's worker", async () => {
  const code =
    "await import('slipway'); console.log(Object.keys(module.createRequire(import.meta.url).cache).join('\\n'))";
  const { stdout } = await execa(
    process.execPath,
    ['--input-type=module', '-e', `import module from 'node:module'; ${code}`],
    { cwd: ROOT },
  );
  expect(stdout).toContain('@temporalio/client');
  expect(stdout).not.toMatch(/@temporalio\/(worker|core-bridge)/);
});

test.each(['--help', 'run --help'])('`%s` loads no code of Temporal', async (line) => {
  const { stdout, stderr } = await site.cli(line.split(' '), { env: { NODE_DEBUG: 'module,esm' } });
  expect([stdout, stderr]).toEqual([expect.stringContaining('Usage'), expect.stringContaining('commander')]);
  expect(stderr).not.toMatch(/node_modules\/@temporalio|commands\.cjs['"]?$/m);
});
