import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { historyFromJSON } from '@temporalio/common/proto-utils';
import { bundleWorkflowCode, DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { LaunchFailure } from 'slipway';
import { startScriptedWorker, type ScriptedWorker } from 'slipway/testing';
import { git } from '../support/git.ts';
import { acpAgent } from '../support/programs.ts';
import { ROOT } from '../support/sandbox.ts';
import { sh, useSite } from '../support/site.ts';
import { until } from '../support/wait.ts';

const logger = new DefaultLogger('ERROR');
Runtime.install({ logger });
const address = process.env.TEST_TEMPORAL_ADDRESS ?? '';
const workflowBundle = await bundleWorkflowCode({
  workflowsPath: join(ROOT, 'test/support/orchestrator-workflows.ts'),
  logger,
});
const connection = await NativeConnection.connect({ address });
const ownQueue = crypto.randomUUID();
const worker = await Worker.create({ connection, taskQueue: ownQueue, workflowBundle });
const running = worker.run();
afterAll(async () => {
  worker.shutdown();
  await running.finally(() => connection.close());
});

const site = useSite();
const execute = (type: string, ...args: unknown[]) =>
  site.client.workflow.execute(type, { taskQueue: ownQueue, workflowId: site.id('parent'), args });

/** The same jobs run on a real worker and on a scripted one, which must look alike to an orchestrator. */
describe.each(['real', 'scripted'])('with a %s worker', (kind) => {
  const taskQueue = kind === 'real' ? site.taskQueue : crypto.randomUUID();
  const call = (name: string, ...args: unknown[]) => execute('call', name, ...args, { taskQueue });
  const callWith = (name: string, args: unknown[], options: object) =>
    execute('call', name, ...args, { ...options, taskQueue });
  const untilRunning = (id: string) => until(async () => (await call('launchStatus', id)).state === 'running');
  let scripted: ScriptedWorker | undefined;
  afterAll(() => scripted?.shutdown());
  beforeAll(async () => {
    if (kind === 'real') return;
    scripted = await startScriptedWorker({
      address,
      taskQueue,
      steps: {
        async awaitAgent({ request, message, ask }) {
          const command = request.agent.command?.at(-1) ?? '';
          if (command === 'exit 1') throw new LaunchFailure('AGENT_FAILED', 'The agent failed.');
          if (command.includes('sleep') && message === undefined) await new Promise(() => undefined);
          if (request.agent.permissions === 'ask') await ask('execute', 'ls');
        },
        snapshot: () => ({ snapshot: { files: [{ path: 'work', status: 'added' }] } }),
      },
    });
  });
  const untilSent = sh('[ -n "${SLIPWAY_FEEDBACK-}" ] || exec sleep 600; touch work');

  test('a running id is waited for, gets a message, and is then delivered, rerun and removed', async () => {
    const [remote, id, into] = [site.remote(), site.id('joined'), site.path()];
    git('/', 'clone', remote.path, into);
    const request = { id, repo: remote.path, agent: untilSent };
    const first = call('runLaunch', request);
    await untilRunning(id);
    const second = call('runLaunch', request);
    const refused = await Promise.all([
      call('startLaunch', request),
      call('startResume', id, {}),
      call('removeLaunch', id),
      call('pushLaunch', id),
    ]);
    expect(refused).toEqual(Array(4).fill({ rejected: 'LAUNCH_RUNNING' }));
    const conflict = { id, state: 'failed', failure: { code: 'LAUNCH_EXISTS' } };
    expect(await call('runLaunch', { ...request, pr: 7 })).toMatchObject(conflict);

    expect(await callWith('sendMessage', [id, 'Finish'], { now: true })).toEqual({ id, number: 1, waiting: 0 });
    const result = await first;
    expect(result).toMatchObject({ id, state: 'completed', snapshot: { fileCount: 1 } });
    for (const again of [second, call('runLaunch', request), call('waitForLaunch', id)])
      expect(await again).toMatchObject({ id, state: 'completed', run: 1, snapshot: result.snapshot });
    expect(await call('runLaunch', { ...request, pr: 7 })).toMatchObject(conflict);
    expect(await call('sendMessage', id, 'Late')).toEqual({ rejected: 'MESSAGE_REFUSED' });

    expect(await callWith('applyLaunch', [id], { into })).toMatchObject({ id, into, branch: 'main', fileCount: 1 });
    expect(await callWith('pushLaunch', [id], { branch: 'out' })).toMatchObject({ id, branch: 'out', fileCount: 1 });
    expect(await callWith('publishLaunch', [id], { allow: ['nothing'] })).toEqual({ rejected: 'INVALID_REQUEST' });
    expect(await call('snapshotLaunch', id)).toMatchObject({ id, hasChanged: false });
    expect(await call('startRerun', id, { agent: sh('true') })).toMatchObject({
      state: 'completed',
      rerunOf: id,
      head: result.head,
    });
    expect(await call('removeLaunch', id)).toMatchObject({ id, removed: true });
    expect(await call('launchStatus', id)).toEqual({ rejected: 'LAUNCH_NOT_FOUND' });
  });

  test('a launch is published again', async () => {
    const id = site.id('published');
    const request = { id, repo: site.remote().path, agent: sh('touch work'), publish: { branch: 'out' } };
    const { published } = await call('runLaunch', request);
    expect(published).toEqual({ branch: 'out', commit: expect.stringMatching(/^[\da-f]{40}$/) });
    expect(await call('publishLaunch', id)).toMatchObject({ id, published });
  });

  test('a stopped launch and a failed resume give their results', async () => {
    const id = site.id('stopped');
    const launch = call('startLaunch', { id, repo: site.remote().path, agent: untilSent, setup: 'touch work' });
    await untilRunning(id);
    const stopped = { id, state: 'stopped', snapshot: { fileCount: 1 } };
    expect(await Promise.all([call('stopLaunch', id), launch])).toMatchObject([stopped, stopped]);
    expect(await execute('resumeAndCatch', id, { agent: sh('exit 1') }, { taskQueue })).toMatchObject({
      ...{ id, run: 2, state: 'failed' },
      failure: { code: 'AGENT_FAILED', step: 'awaitAgent' },
    });
    expect((await call('startResume', id, { pr: 7 })).failure.code).toBe('SELECTION_CHANGED');
  });

  test('a question is waited for and answered', async () => {
    const id = site.id('asking');
    const launch = call('runLaunch', {
      id,
      repo: site.remote().path,
      agent: { ...acpAgent('execute'), permissions: 'ask', prompt: 'Go' },
    });
    await untilRunning(id);
    const { question } = await callWith('waitForLaunch', [id], { orQuestion: true });
    expect(await call('deny', id, 'q-other')).toEqual({ rejected: 'QUESTION_NOT_FOUND' });
    expect(await call('approve', id, question.id)).toEqual({ id, question: question.id, approved: true });
    expect((await launch).state).toBe('completed');
  });

  test("a timeout of the caller's own scope stops the launch, and is thrown", async () => {
    const request = { id: site.id('slow'), repo: site.remote().path, agent: untilSent };
    expect(await execute('withTimeout', request, { taskQueue })).toBe('timed out');
    expect((await call('launchStatus', request.id)).state).toBe('stopped');
  });
});

test("an orchestrator's history from the first release replays", async () => {
  const history = historyFromJSON(
    JSON.parse(readFileSync(join(ROOT, 'test/histories/orchestrator/failed-child.json'), 'utf8')),
  );
  await expect(Worker.runReplayHistory({ workflowBundle }, history)).resolves.toBeUndefined();
});
