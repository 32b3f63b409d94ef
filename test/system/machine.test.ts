// What every executor's transport must do. The suites that drive whole launches can then let the sandbox stand for the rest.
import { randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { afterEach, beforeEach, expect, test } from '@jest/globals';
import type { Command } from '../../system/machine.ts';
import { describeOn, REMOTE } from '../support/executors.ts';
import { useMachine } from '../support/machine.ts';
import { until } from '../support/wait.ts';

const MACHINES = ['local', ...REMOTE];

describeOn(MACHINES, { appliesTo: MACHINES })('the machine on $executor', ({ executor, isOnHost }) => {
  const remote = useMachine(executor);
  let folder = '';
  beforeEach(async () => {
    folder = (await remote.machine.realPath(await remote.machine.makeTemporaryFolder())) ?? '';
  });
  afterEach(() => remote.machine.remove(folder));

  const sh = async (script: string, more: Partial<Command> = {}) => {
    const { PATH } = await remote.machine.env();
    return remote.machine.run({ argv: ['sh', '-c', script], cwd: folder, ...more, env: { PATH, ...more.env } });
  };
  const isRunning = async (pid: string) => {
    const { stdout } = await sh('ps -A -o pid,stat');
    return new RegExp(`^ *${pid.trim()} +[^Z ]`, 'm').test(stdout);
  };
  const upload = (name: string, bytes: Buffer, size = bytes.length) =>
    remote.machine.upload(`${folder}/${name}`, { size, bytes: Readable.from([bytes]) });

  test('runs a command in a folder, with its input and only its own variables, and returns its status and output', async () => {
    const env = { WORD: `"it's" $HOME größe` };
    expect(await sh('pwd; echo "$WORD ${LC_SANDBOX-none}"; cat >&2; exit 7', { env, input: 'in\n' })).toEqual({
      status: 7,
      stdout: `${folder}\n${env.WORD} none\n`,
      stderr: 'in\n',
    });
  });

  test('passes any bytes through a command as latin1', async () => {
    const input = randomBytes(300_000).toString('latin1');
    expect((await sh('cat', { input, encoding: 'latin1' })).stdout === input).toBe(true);
  });

  test('reports a command that is missing, killed or silent for too long', async () => {
    const results = await Promise.all([
      remote.machine.run({ argv: ['/absent'], env: {} }),
      sh('kill -KILL $$'),
      sh('exec sleep 600', { stallMs: 100 }),
    ]);
    expect(results.map(({ status }) => status)).toEqual(['missing', 'killed', 'stalled']);
  });

  test('streams the output of a running command, and ends its children when it is aborted', async () => {
    const controller = new AbortController();
    let pid = '';
    const running = sh('sleep 600 & echo $!; wait', { signal: controller.signal, onOutput: (text) => (pid += text) });
    expect(await isRunning(await until(() => pid))).toBe(true);
    controller.abort(new Error('enough'));
    await expect(running).rejects.toThrow('enough');
    await until(async () => !(await isRunning(pid)));
  });

  test('writes, copies, moves, lists and removes files', async () => {
    const { machine } = remote;
    await machine.write(`${folder}/a b/größe`, 'text\n');
    await machine.makeFolder(`${folder}/deep/empty`);
    await machine.copy(`${folder}/a b`, `${folder}/copy`);
    await machine.move(`${folder}/copy`, `${folder}/deep/moved`);
    await machine.remove(`${folder}/a b`);
    expect([await machine.list(folder), (await machine.list(`${folder}/deep`))?.sort()]).toEqual([
      ['deep'],
      ['empty', 'moved'],
    ]);
    expect(await machine.read(`${folder}/deep/moved/größe`)).toBe('text\n');
  });

  test('tells the kinds of files apart, resolves links and finds programs', async () => {
    const { machine } = remote;
    await sh('touch file program; chmod +x program; ln -s file link; mkfifo pipe');
    const kinds = await Promise.all(['file', '.', 'link', 'pipe'].map((name) => machine.kindOf(`${folder}/${name}`)));
    expect([...kinds, await machine.realPath(`${folder}/link`)]).toEqual([
      ...['file', 'folder', 'link', 'other'],
      `${folder}/file`,
    ]);
    const found = await Promise.all(['program', 'file'].map((name) => machine.findProgram(name, `/absent:${folder}`)));
    expect(found).toEqual([`${folder}/program`, undefined]);
  });

  test('answers a read of a missing path with undefined, and a move of it with the error code', async () => {
    const [{ machine }, path] = [remote, `${folder}/absent`];
    const answers = await Promise.all(
      [machine.kindOf, machine.list, machine.read, machine.realPath].map((f) => f(path)),
    );
    expect(answers).toEqual([undefined, undefined, undefined, undefined]);
    await expect(machine.move(path, `${folder}/to`)).rejects.toMatchObject({ code: 'ENOENT' });
  });

  test('uploads and downloads a large file, whole or in part, and a slow reader holds up no other call', async () => {
    const [bytes, path] = [randomBytes(5_000_000), `${folder}/new/large`];
    await upload('new/large', bytes);
    const unread = await remote.machine.download(path);
    const part = await remote.machine.download(path, { start: 10, maxBytes: 5 });
    expect([part.size, (await buffer(part.bytes)).equals(bytes.subarray(10, 15))]).toEqual([5, true]);
    expect([unread.size, (await buffer(unread.bytes)).equals(bytes)]).toEqual([bytes.length, true]);
  });

  test('keeps nothing of an upload that is too short', async () => {
    await expect(upload('short', Buffer.from('half'), 8)).rejects.toThrow();
    expect(await remote.machine.list(folder)).toEqual([]);
  });

  test('waits for a file to grow', async () => {
    await sh('printf one >log');
    const waiting = remote.machine.download(`${folder}/log`, { start: 3, waitForGrowth: true });
    await sh('printf two >>log');
    expect(String(await buffer((await waiting).bytes))).toBe('two');
  });

  // The pipes to a sandbox cannot break by themselves.
  if (isOnHost || executor === 'sandbox') return;

  test('repeats a read whose connection was lost, on a new connection', async () => {
    const waiting = remote.machine.download(`${folder}/log`, { waitForGrowth: true });
    await remote.machine.list(folder);
    expect(remote.disconnect()).toBeGreaterThan(0);
    await remote.machine.write(`${folder}/part`, 'after');
    await remote.machine.move(`${folder}/part`, `${folder}/log`);
    expect(String(await buffer((await waiting).bytes))).toBe('after');
  });

  test('fails a command whose connection was lost, and does not run it again', async () => {
    const running = sh('echo start >>starts; exec sleep 600').catch((error) => error);
    await until(() => remote.machine.read(`${folder}/starts`));
    expect(remote.disconnect()).toBeGreaterThan(0);
    expect(await running).toMatchObject({ code: 'EXECUTOR_LOST' });
    expect((await sh('cat starts')).stdout).toBe('start\n');
  });
});
