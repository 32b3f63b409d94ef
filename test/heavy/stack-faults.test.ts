import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { isDiskFull } from '../../system/disk-reserve.ts';
import { findProcesses } from '../../system/end-processes.ts';
import { shortHash } from '../../system/home.ts';
import { slowTest } from '../support/executors.ts';
import { writeFiles } from '../support/git.ts';
import { writeProgram } from '../support/programs.ts';
import { useSandbox, type Sandbox } from '../support/sandbox.ts';
import { isRunning, until } from '../support/wait.ts';

const serversOf = ({ home }: Sandbox) => findProcesses({ marker: `SLIPWAY_SERVER=${shortHash(home.root)}` });

describe('the embedded stack', () => {
  afterAll(() => sandbox.cli(['down']));
  // Nothing listens on this port.
  const sandbox = useSandbox({ https_proxy: 'http://127.0.0.1:1', http_proxy: 'http://127.0.0.1:1' });

  test('starts for a user id that has no passwd entry, and is reached although a proxy is set', async () => {
    const asNobody = `exec unshare --map-user=54321 '${process.env.SLIPWAY_TEMPORAL_BIN}' "$@"`;
    const env = { SLIPWAY_TEMPORAL_BIN: writeProgram(sandbox.path(), 'temporal', asNobody) };
    const { value } = await sandbox.json(['run', '--repo', sandbox.remote().path, '--', 'true'], { env });
    expect(value.failure ?? value.state).toBe('completed');
  });

  test('copes with empty state files, and never has two servers', async () => {
    const { pids } = (await sandbox.json(['up'])).value;
    writeFileSync(sandbox.home.workerState, '');
    expect((await sandbox.json(['up'])).value.pids).toEqual(pids);
    writeFileSync(sandbox.home.serverState, '');
    expect((await sandbox.json(['list'])).value).toHaveLength(1);
    expect([isRunning(pids.server), serversOf(sandbox).length]).toEqual([false, 1]);
  });
});

describe('a full disk', () => {
  afterAll(async () => {
    await sandbox.cli(['down']);
    execFileSync('umount', ['--lazy', sandbox.home.root]);
  });
  const sandbox = useSandbox();
  const { home } = sandbox;
  const fill = (folder: string) => spawnSync('sh', ['-c', 'cat /dev/zero >>filler.log'], { cwd: folder });
  const run = async (id: string) => (await sandbox.json(['run', '--id', id, '--repo', repo, '--', 'true'])).value;
  const awaitReserve = () => until(() => existsSync(home.reserve) && readdirSync(home.reserve).join() === '1,2,3,4');
  let repo: string;
  beforeAll(() => {
    repo = sandbox.remote().path;
    mkdirSync(home.root);
    execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=64m', 'tmpfs', home.root]);
    writeFiles(home.root, { 'config.yaml': 'minFreeDisk: 1MB' });
  });

  test('with no reserve fails `up` at once, which leaves no server', async () => {
    fill(home.root);
    const { failure } = (await sandbox.json(['up'])).value;
    rmSync(join(home.root, 'filler.log'));
    expect([failure?.code, serversOf(sandbox)]).toEqual(['DISK_FULL', []]);
  });

  test('is found by doctor, and cured by rm --force, with the same worker', async () => {
    const { workspace } = await run('first');
    const { pids } = (await sandbox.json(['up'])).value;
    await awaitReserve();
    fill(workspace);
    expect((await sandbox.json(['doctor'])).value.checks).toContainEqual(
      expect.objectContaining({ name: 'disk', status: 'failed' }),
    );
    expect((await sandbox.json(['rm', 'first', '--force'])).value).toMatchObject({ removed: true });
    expect([(await run('second')).state, isRunning(pids.worker)]).toEqual(['completed', true]);
  });

  test('that an agent keeps filling is cured by stop and rm, also after commands that could not help', async () => {
    await awaitReserve();
    await sandbox.cli([
      'launch',
      '--id',
      'filler',
      '--repo',
      repo,
      '--',
      'sh',
      '-c',
      'sleep 1; while :; do cat /dev/zero >>filler.log; sleep 0.2; done 2>/dev/null',
    ]);
    await until(() => isDiskFull(home));
    for (let attempt = 0; attempt < 2; attempt++) await sandbox.cli(['rm', 'filler', '--force']);
    expect(readdirSync(home.reserve)).toHaveLength(4);
    await sandbox.cli(['stop', 'filler']);
    expect((await sandbox.json(['rm', 'filler', '--force'])).value).toMatchObject({ removed: true });
  });

  slowTest('is cured by gc while the stack is down', async () => {
    await awaitReserve();
    await sandbox.cli(['down']);
    fill(home.workspace('second'));
    expect((await sandbox.json(['gc', '--older-than', '0s'])).value).toMatchObject({ removed: ['second'] });
    expect((await run('third')).state).toBe('completed');
  });
});
