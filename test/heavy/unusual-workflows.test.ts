import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from '@jest/globals';
import type * as Server from '../../cli/stack/server.ts';
import { importOnce } from '../support/import-once.ts';
import { writeProgram } from '../support/programs.ts';
import { CLI, ROOT, useSandbox } from '../support/sandbox.ts';
import { sh, useSite } from '../support/site.ts';
import { awaitFile, isRunning, pidIn, until } from '../support/wait.ts';

// A server of its own, since pausing is off by default.
afterAll(() => stopServer(server.home, console.error));
const server = useSandbox();
const allowPause = '[ "$1" != server ] || set -- "$@" --dynamic-config-value frontend.WorkflowPauseEnabled=true';
const temporal = writeProgram(
  server.path(),
  'temporal',
  `${allowPause}\nexec '${process.env.SLIPWAY_TEMPORAL_BIN}' "$@"`,
);
const { ensureServer, stopServer } = await importOnce<typeof Server>(`${ROOT}/dist/cli/stack/server.js`);
const { port } = await ensureServer(server.home, { SLIPWAY_TEMPORAL_BIN: temporal }, console.error, {
  port: 0,
  uiPort: 0,
});

const site = useSite({
  address: `127.0.0.1:${port}`,
  hasWorker: false,
  timing: { heartbeat: '2s' },
  config: () => ({ maxCrashes: 2 }),
});

test('a step during which the worker dies again and again fails the launch', async () => {
  const [id, held] = [site.id('before-clone'), site.path()];
  mkdirSync(held);
  const startWorker = () =>
    site.startWorker({ program: [join(ROOT, 'test/support/holding-worker.js')], env: { HELD: held } });
  const launch = await site.start({ id, repo: site.remote().path });
  for (let crash = 0; crash < 2; crash++) {
    await startWorker();
    await until(() => existsSync(join(held, id)));
    await site.killWorker();
    rmSync(join(held, id));
  }
  await site.startWorker();
  expect((await launch.result()).failure).toMatchObject({
    code: 'WORKER_FAILED',
    step: 'clone',
    message: expect.stringContaining('2 times'),
  });
  await site.killWorker('SIGTERM');
});

describe('with a worker whose log cannot be written', () => {
  test('a paused workflow keeps its agent and its workspace, is listed, and is waited for', async () => {
    const full = openSync('/dev/full', 'w');
    const worker = spawn(process.execPath, [CLI, 'worker'], { env: site.env, stdio: ['ignore', full, full, 'ipc'] });
    await once(worker, 'message');
    worker.disconnect();

    const [pid, release] = [site.path(), site.path()];
    const launch = await site.slipway.launch({
      repo: site.remote().path,
      keep: 'never',
      agent: sh(`echo $$ >'${pid}'; ${awaitFile(release)}`),
    });
    const request = { namespace: 'default', workflowId: launch.id, identity: 'test', reason: 'test' };
    await site.client.workflowService.pauseWorkflowExecution({ ...request, requestId: site.id() });
    const results = [launch.result(), site.slipway.get(launch.id).result()];
    expect(await launch.status()).toMatchObject({ state: 'running', waitingFor: expect.stringContaining('unpaused') });
    writeFileSync(release, '');
    await until(async () => !isRunning(await pidIn(pid)));

    // The sweep closes this launch. By then, it has also looked at the paused one, which has no activity any more.
    const terminated = await site.slipway.launch({ repo: site.remote().path, keep: 'never', agent: sh('sleep 999') });
    await site.client.workflow.getHandle(terminated.id).terminate();
    await until(() => !existsSync(site.home.workspace(terminated.id)));
    expect(existsSync(site.home.workspace(launch.id))).toBe(true);
    expect((await site.slipway.list({ state: 'running' })).map(({ id }) => id)).toEqual([launch.id]);

    await site.client.workflowService.unpauseWorkflowExecution({ ...request, requestId: site.id() });
    expect((await Promise.all(results)).map(({ state }) => state)).toEqual(['completed', 'completed']);
  });
});
