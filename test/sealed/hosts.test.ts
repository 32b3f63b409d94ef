// Hosts that really die, with a real S3 server as their storage.
import { randomBytes, randomUUID } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { afterAll, describe, expect, test } from '@jest/globals';
import { storageSchema } from '../../contract/storage.ts';
import { connectStorage } from '../../host/storage/objects/storage.ts';
import { git } from '../support/git.ts';
import { addLfsFile } from '../support/lfs.ts';
import { freePort } from '../support/ports.ts';
import { startS3 } from '../support/s3.ts';
import { useSandbox } from '../support/sandbox.ts';
import { sh, useSite, type Site } from '../support/site.ts';
import { fileOf, storedCheckpointWith, testBackend } from '../support/storage.ts';
import { awaitFile, isRunning, pidIn, until } from '../support/wait.ts';

if (!process.env.TEST_ENGINES) throw new Error('Run the S3 server through test/support/sealed.');

const s3 = await startS3();
afterAll(() => s3.close());
const hostIdOf = ({ home }: Site) => readFileSync(home.hostId, 'utf8').trim();

describe('an S3 bucket', () => {
  const sandbox = useSandbox();
  const connect = (env = s3.env, prefix = randomUUID()) =>
    connectStorage(storageSchema.parse(s3.settings(prefix)), env, new Map([['0a', randomBytes(32)]]), sandbox.home);
  testBackend(connect, sandbox.path);

  test('holds only ciphertext, and names a wrong key', async () => {
    const { signal } = new AbortController();
    await (await connect(s3.env, 'raw')).open(signal).writeJson('object', { text: 'the work' });
    expect((await s3.readRaw('raw/object')).toString()).toMatch(/^slipway 1 aes-256-gcm 0a (?![^]*the work)/);
    const refused = (await connect({ ...s3.env, AWS_SECRET_ACCESS_KEY: 'wrong' })).open(signal).list('launches/');
    await expect(refused).rejects.toMatchObject({
      code: 'STORAGE_UNAVAILABLE',
      message: expect.stringContaining('SignatureDoesNotMatch'),
    });
  });
});

describe('two hosts that share a storage', () => {
  let monitorPort: number;
  const options = {
    env: { ...s3.env, SLIPWAY_GATEWAY_TOKEN: 'the-token-of-the-fleet' },
    timing: { heartbeat: '2s', hostLost: '8s', checkpoint: '300ms' },
  };
  const old = useSite({ ...options, config: () => ({ storage: s3.settings('fleet') }) });
  const next = useSite({
    ...{ ...options, taskQueue: old.taskQueue, hasWorker: false },
    config: async () => ({ storage: s3.settings('fleet'), monitor: { port: (monitorPort = await freePort()) } }),
  });
  const metric = async (name: string) =>
    Number(
      new RegExp(`^slipway_${name} (.*)`, 'm').exec(
        await (await fetch(`http://127.0.0.1:${monitorPort}/metrics`)).text(),
      )?.[1],
    );

  test('one continues what the other has lost, and the other then gives it up and keeps its later work', async () => {
    const [remote, later, pidFile] = [old.remote(), old.path(), old.path()];
    addLfsFile(remote, 'the first version');
    const repo = remote.path;
    const [finished, removed] = await Promise.all(
      [1, 2].map(() => old.run({ repo, agent: sh('echo done | tee work') })),
    );
    const script = `echo $$ >'${pidFile}'; echo early | tee big.bin work; ${awaitFile(later)}; echo late >>work; touch '${later}.done'; exec sleep 600`;
    const { id } = await old.slipway.launch({
      repo,
      labels: { kind: 'lost' },
      agent: sh(script),
      publish: { branch: 'out' },
    });
    await until(
      async () => (await storedCheckpointWith(old.home, id, 'work')) && storedCheckpointWith(old.home, id, 'big.bin'),
    );
    await old.killWorker();
    writeFileSync(later, '');
    await next.startWorker();

    const launch = next.slipway.get(id);
    const lost = await launch.result();
    expect(lost).toMatchObject({
      repo,
      failure: { code: 'HOST_LOST', hint: expect.stringContaining('on another host') },
    });
    expect(lost.checkpoint?.ageSeconds).toBeGreaterThanOrEqual(8);
    expect(await next.slipway.hosts()).toEqual(
      expect.arrayContaining([expect.objectContaining({ id: hostIdOf(old), state: 'gone', launches: 1 })]),
    );
    // Nothing is taken over, let alone restarted, unasked.
    expect(existsSync(next.home.launches)).toBe(false);

    const [diff, log] = await Promise.all([launch.diff(), next.log(id)]);
    expect([diff, log.trim()]).toEqual([expect.stringContaining('+early'), 'early']);
    const resumed = await (await launch.resume({ agent: sh('cat big.bin >>work') })).result();
    expect([resumed.state, resumed.hostId, resumed.runs?.[0]?.code]).toEqual([
      'completed',
      hostIdOf(next),
      'HOST_LOST',
    ]);
    // A client on the lost host still sees the launch's old folder there.
    expect((await old.log(id)).trim()).toBe('early');
    const published = remote.git('rev-parse', 'out');
    expect(remote.git('show', 'out:work')).toBe('early\nearly');
    const child = await next.run({ from: finished.id, agent: sh('echo more >>work') });
    expect(fileOf(child.snapshot, 'work')).toBe('done\nmore');
    await next.slipway.get(removed.id).rm();

    const pid = await pidIn(pidFile);
    expect([isRunning(pid), existsSync(`${later}.done`)]).toEqual([true, true]);
    await old.startWorker();
    await until(() => readdirSync(old.home.launches).length === 0);
    const ref = `refs/slipway/snapshots/${id}/host-${hostIdOf(old)}`;
    expect([isRunning(pid), git(finished.snapshot?.repo, 'show', `${ref}:work`)]).toEqual([false, 'early\nlate']);
    const { commit, warnings } = await launch.push({ branch: 'out', agentOnly: true });
    expect([commit, warnings, remote.git('rev-parse', 'out')]).toEqual([
      undefined,
      [expect.stringContaining(ref)],
      published,
    ]);
    expect(git(resumed.snapshot?.repo, 'show', `${ref}:work`)).toBe('early\nlate');
    // Its last run was on the host that is back.
    expect(await old.slipway.get(finished.id).diff()).toContain('+done');
  });

  test('a storage that hangs holds no launch up, and the result, doctor and a metric say what is not safe', async () => {
    await old.killWorker('SIGTERM');
    rmSync(old.home.root, { recursive: true, maxRetries: 3 });
    s3.pause();
    try {
      const { id, state, storage } = await next.run({ repo: next.remote().path, agent: sh('touch work') });
      expect([state, storage, await metric('storage_pending_launches')]).toEqual([
        'completed',
        { isSafe: false, pending: ['record', 'work'] },
        1,
      ]);
      await until(async () => (await next.slipway.hosts()).some((host) => host.storage?.problem));
      const { value } = await old.json(['doctor']);
      expect(value.checks).toContainEqual(
        expect.objectContaining({ name: 'uploads', detail: expect.stringContaining(id) }),
      );
    } finally {
      s3.unpause();
    }
    await until(async () => (await metric('storage_pending_launches')) === 0);
  });
});
