import { writeFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { resultSchema } from '../../contract/result.ts';
import { describeOn } from '../support/executors.ts';
import { WithStartWorkflowOperation } from '../support/sdk.ts';
import { sh, useSite } from '../support/site.ts';
import { awaitFile, linesOf } from '../support/wait.ts';

const site = useSite();
const agent = { command: ['true'] };
const execute = (workflowId: string, ...args: unknown[]) =>
  site.client.workflow.execute('launch', { taskQueue: site.taskQueue, workflowId, args });
const failureOf = (work: Promise<unknown>) =>
  work.then(
    () => undefined,
    (error) => error.cause,
  );

describe('the launch workflow, from any Temporal client', () => {
  test('runs its steps in order, and returns the result', async () => {
    const [id, remote] = [site.id(), site.remote()];
    const result = await execute(id, { repo: remote.path, pr: '#7', setup: 'true', agent, labels: { team: 'a' } });
    expect(resultSchema.parse(result)).toEqual(result);
    expect(result).toMatchObject({
      id,
      state: 'completed',
      pr: 7,
      head: remote.pr,
      labels: { team: 'a' },
      executor: 'local',
    });
    const steps = 'pickHost provision clone fetchRef verifyHead runSetup verifyHead startAgent awaitAgent snapshot';
    expect((await site.activityNames(id)).join(' ')).toBe(steps);
  });

  test('fails with the code as its type, the hint in its message, and the result as its first detail', async () => {
    const id = site.id();
    const failure = await failureOf(execute(id, { repo: site.remote().path, setup: 'echo why; false', agent }));
    expect(failure).toMatchObject({
      type: 'SETUP_FAILED',
      nonRetryable: true,
      message: expect.stringContaining(`slipway logs ${id}`),
    });
    expect(failure.details[0]).toMatchObject({
      id,
      state: 'failed',
      failure: { code: 'SETUP_FAILED', step: 'runSetup', output: 'why' },
    });
  });

  test.each([
    ['request', 'text'],
    ['repo', undefined],
    ['pr', { repo: '/r', agent, pr: -1 }],
    ['id', { repo: '/r', agent, id: 'another' }],
    ['executor', { repo: '/r', agent, executor: 'lokal' }],
  ])('refuses a bad %s, and starts nothing', async (field, request) => {
    const id = site.id();
    const failure = await failureOf(execute(id, request));
    expect(failure).toMatchObject({ type: 'INVALID_REQUEST', details: [{ failure: { field } }] });
    expect(await site.activityNames(id)).toEqual(['pickHost']);
  });

  test("refuses a workflow id with a prefix of Slipway's own workflows", async () => {
    expect(await failureOf(execute(`group/${site.id()}`, { repo: site.remote().path, agent }))).toMatchObject({
      type: 'INVALID_REQUEST',
    });
  });

  test('answers `started` when the agent runs or the launch fails, and `status` at any time', async () => {
    const [remote, release] = [site.remote(), site.path()];
    const started = (workflowId: string, pr: number) => {
      const args = [{ repo: remote.path, pr, agent: sh(awaitFile(release)) }];
      const options = {
        taskQueue: site.taskQueue,
        workflowId,
        args,
        workflowIdConflictPolicy: 'USE_EXISTING' as const,
      };
      return site.client.workflow.executeUpdateWithStart('started', {
        startWorkflowOperation: new WithStartWorkflowOperation('launch', options),
      });
    };
    const id = site.id();
    expect(await started(id, 7)).toMatchObject({ state: 'running', head: remote.pr });
    expect(await started(site.id(), 8)).toMatchObject({ state: 'failed', failure: { code: 'REF_NOT_FOUND' } });
    writeFileSync(release, '');
    const handle = site.client.workflow.getHandle(id);
    expect(await handle.result()).toEqual(await handle.query('status'));
  });

  test("is held to one run by the host's record, where Temporal would run it again", async () => {
    const [remote, starts] = [site.remote(), site.path()];
    const [good, bad] = [site.id(), site.id()];
    const request = { repo: remote.path, agent: sh(`echo start >>'${starts}'`) };
    const { workspace, head } = await execute(good, request);
    expect(await execute(good, request)).toMatchObject({ state: 'completed', workspace, head });
    expect(await failureOf(execute(good, { ...request, pr: 7 }))).toMatchObject({ type: 'LAUNCH_EXISTS' });
    expect(linesOf(starts)).toHaveLength(1);
    expect(await site.slipway.get(good).status()).toMatchObject({ state: 'completed', workspace });

    await failureOf(execute(bad, { ...request, pr: 8 }));
    remote.git('update-ref', 'refs/pull/8/head', remote.pr);
    expect(await failureOf(execute(bad, { ...request, pr: 8 }))).toMatchObject({ type: 'REF_NOT_FOUND' });
  });
});

describeOn(['local'])('on $executor the setup script', ({ on }) => {
  test('fails the launch at its first failing command, with its last lines, and the whole log stays', async () => {
    const result = await site.run({
      ...on(site, site.remote()),
      base: 'main',
      pr: 7,
      setup: 'seq 20000\n(exit 3)\necho unreachable',
    });
    expect(result).toMatchObject({
      workspaceRemoved: true,
      failure: { code: 'SETUP_FAILED', message: 'The setup script exited with status 3.' },
    });
    expect(result.failure?.output?.split('\n')).toEqual(Array.from({ length: 40 }, (_, line) => String(19961 + line)));
    expect(await site.activityNames(result.id)).not.toContain('startAgent');
    expect((await site.log(result.id)).split('\n')).toHaveLength(20001);
    expect((await site.slipway.get(result.id).history()).length).toBeLessThan(100_000);
  });
});

describe('the Temporal UI', () => {
  test('has the repository and selection, a line per step, and the code and hint, with names as text', async () => {
    const branch = '<b>`x`</b>_y_';
    const { id } = await site.run({ repo: site.remote().path, branch });
    const handle = site.client.workflow.getHandle(id);
    const span = '`` <b>`x`</b>_y_ ``';
    expect(await (await handle.describe()).staticSummary()).toMatch(new RegExp(`^\`.*origin.git\` branch ${span}$`));
    expect((await site.activities(id)).slice(-2)).toEqual([
      { name: 'fetchRef', summary: `Fetch branch ${span}, and check it out` },
      { name: 'failLaunch', summary: 'Clean up after REF_NOT_FOUND' },
    ]);
    const { currentDetails } = await handle.query<{ currentDetails: string }>('__temporal_workflow_metadata');
    expect(currentDetails).toMatch(/^\*\*REF_NOT_FOUND\*\*[^]*- Hint: `Check the name/);
  });

  test('takes the longest names', async () => {
    const result = await site.run({ repo: `${site.root}/${'🚀'.repeat(60)}`, branch: '🚀`'.repeat(60) });
    expect(result.failure?.code).toBe('CLONE_FAILED');
    for (const { summary } of await site.activities(result.id)) expect(Buffer.byteLength(summary)).toBeLessThan(400);
  });
});
