// A test to copy. It takes the workflow through each of its branches, with no repository and no agent.
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { Client } from '@temporalio/client';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { LaunchFailure } from 'slipway';
import { startScriptedWorker, type Script } from 'slipway/testing';
import type { solveIssue } from './workflow.ts';

// Any Temporal server will do, such as that of `TestWorkflowEnvironment.createLocal()`.
const address = process.env.TEST_TEMPORAL_ADDRESS ?? '';
Runtime.install({ logger: new DefaultLogger('ERROR') });
const connection = await NativeConnection.connect({ address });
const worker = await Worker.create({
  connection,
  taskQueue: 'issues',
  workflowsPath: join(import.meta.dirname, 'workflow.ts'),
});
const running = worker.run();

let script: Script = {};
const slipway = await startScriptedWorker({
  address,
  steps: {
    awaitAgent: (call) => script.steps?.awaitAgent?.(call),
    runCheck: (call) => script.steps?.runCheck?.(call),
    // Each try changes fewer files than the one before.
    snapshot: ({ id }) => ({ snapshot: { fileCount: 4 - Number(id.at(-1)) } }),
  },
  operations: { push: (call) => script.operations?.push?.(call) },
});
afterAll(async () => {
  worker.shutdown();
  await Promise.all([running, slipway.shutdown()]);
  await connection.close();
});

function solve(workflowId: string) {
  const issue = { repo: 'https://git.example.com/acme/app', number: 1, title: 'Fix it', body: '', check: 'npm test' };
  return new Client({ connection }).workflow.start<typeof solveIssue>('solveIssue', {
    taskQueue: 'issues',
    workflowId,
    args: [issue],
  });
}

const operationsOf = (workflowId: string) =>
  slipway.calls.flatMap(({ id, kind, name }) =>
    kind === 'operation' && id.startsWith(workflowId) ? `${name} ${id.at(-1)}` : [],
  );

test('pushes the smallest try that passes, and outlives a push that is refused', async () => {
  script = {
    steps: { runCheck: ({ id }) => ({ check: { passed: !id.endsWith('3') } }) },
    operations: {
      async push({ options }) {
        await (options.openPr ? handle.signal('reviewed', 'Rename it', 'first') : handle.signal('closed'));
        if (!options.openPr) throw new LaunchFailure('PUSH_REFUSED', 'The branch is protected.');
      },
    },
  };
  const handle = await solve('passing');
  expect(await handle.result()).toEqual({
    pullRequest: 'https://git.example.com/acme/app/pull/1',
    log: [
      'passing-try-1: completed',
      'passing-try-2: completed',
      'passing-try-3: CHECK_FAILED',
      'review: PUSH_REFUSED',
    ],
  });
  expect(operationsOf('passing').sort()).toEqual(['push 2', 'push 2', 'remove 1', 'remove 2', 'remove 3']);
});

test('takes the next try if the smallest has nothing to push', async () => {
  script = {
    operations: {
      async push({ id }) {
        if (id.endsWith('3')) throw new LaunchFailure('PUSH_REFUSED', 'No file was changed.');
        await handle.signal('closed');
      },
    },
  };
  const handle = await solve('idle');
  const { pullRequest, log } = await handle.result();
  expect([pullRequest, log.at(-1)]).toEqual(['https://git.example.com/acme/app/pull/1', 'idle-try-3: PUSH_REFUSED']);
  expect(operationsOf('idle').slice(0, 2)).toEqual(['push 3', 'push 2']);
});

test('pushes nothing if every agent fails', async () => {
  script = { steps: { awaitAgent: () => Promise.reject(new LaunchFailure('AGENT_TIMEOUT', 'It took too long.')) } };
  const { pullRequest, log } = await (await solve('failing')).result();
  expect([pullRequest, log[0], operationsOf('failing')]).toEqual([undefined, 'failing-try-1: AGENT_TIMEOUT', []]);
});
