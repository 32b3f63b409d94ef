import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { execa } from 'execa';
import { makeFifos, openPipe } from '../../agentctl/fifo.ts';
import { endProcesses } from '../../system/end-processes.ts';
import { tryLock } from '../../system/lock.ts';
import { readPs, identify, identifyChild, isAlive, type ProcessIdentity } from '../../system/process-table.ts';
import { ROOT, useSandbox } from '../support/sandbox.ts';
import { isRunning, pidIn } from '../support/wait.ts';

const sandbox = useSandbox();

async function sleeper() {
  const child = spawn('sleep', ['600'], { detached: true, stdio: 'ignore', env: { ...sandbox.env, MARK: 'this-one' } });
  await once(child, 'spawn');
  return identify(child.pid ?? 0) as ProcessIdentity;
}

describe('a process', () => {
  test('that only has the id of an earlier one is left alone', async () => {
    const stranger = await sleeper();
    const earlier = [
      { ...stranger, started: stranger.started - 1 },
      { ...stranger, boot: 'another' },
    ];
    expect(earlier.map(isAlive)).toEqual([false, false]);
    for (const leader of earlier) await endProcesses({ leaders: [leader] }, 0);
    expect(isAlive(stranger)).toBe(true);
    await endProcesses({ leaders: [stranger] }, 0);
    expect(isAlive(stranger)).toBe(false);
  });

  test('that has exited before anyone looked still leads to the rest of its group', async () => {
    const note = sandbox.path();
    const { pid = 0 } = spawn('sh', ['-c', `sleep 600 & echo $! >'${note}'`], { detached: true, stdio: 'ignore' });
    // Without an await, so that Node does not reap it.
    while (identify(pid));
    const [leader, left] = [identifyChild(pid), Number(readFileSync(note, 'utf8'))];
    expect([readPs(pid).length, readPs(pid, true).length, identify(left)?.pid]).toEqual([0, 1, left]);
    await endProcesses({ leaders: leader && [leader] }, 0);
    expect(identify(left)).toBeUndefined();
  });

  test('is found by ps too, with its group, its parent and its environment', async () => {
    const { pid } = await sleeper();
    const [found] = readPs(pid);
    expect(found).toMatchObject({ pid, group: pid, parent: process.pid, started: expect.closeTo(Date.now(), -6) });
    expect([found?.has('MARK=this-one'), found?.has('MARK=this')]).toEqual([true, false]);
  });
});

describe('a lock', () => {
  const node = (code: string) =>
    execa(process.execPath, [
      '--input-type=module',
      '-e',
      `import * as lock from '${ROOT}/dist/system/lock.js'; import fs from 'node:fs'; ${code}`,
    ]);

  test('is held by one process at a time', async () => {
    const [folder, counter] = [sandbox.path(), sandbox.path()];
    writeFileSync(counter, '0');
    const add = `const seen = Number(await fs.promises.readFile('${counter}')); await fs.promises.writeFile('${counter}', String(seen + 1))`;
    await Promise.all(
      [1, 2, 3, 4].map(() =>
        node(`for (let i = 0; i < 25; i++) await lock.withFileLock('${folder}', async () => { ${add} }, {})`),
      ),
    );
    expect(readFileSync(counter, 'utf8')).toBe('100');
  });

  test('is free as soon as its holder is killed', async () => {
    const folder = sandbox.path();
    const holder = node(`await lock.tryLock('${folder}'); console.log(); setInterval(() => {}, 1000)`);
    await once(holder.stdout, 'data');
    expect(await tryLock(folder)).toMatchObject({ holder: { pid: holder.pid } });
    holder.kill('SIGKILL');
    await holder.catch(() => undefined);
    expect(await tryLock(folder)).toHaveProperty('release');
  });
});

describe('the command runner', () => {
  const node = (program: string, limits = ':') =>
    execa('sh', ['-c', `${limits}; exec "$0" --input-type=module --eval "$1"`, process.execPath, program], {
      env: sandbox.env,
    });

  test('that is killed leaves none of its commands running', async () => {
    const [pid, parent] = [sandbox.path(), sandbox.path()];
    const script = `echo $PPID >${parent}; sleep 600 & echo $! >${pid}; wait`;
    const running = node(`const runner = (await import('${ROOT}/dist/system/runner.js')).startRunner();
      console.log((await runner.run({ argv: ['sh', '-c', '${script}'], env: process.env })).status);`);
    const child = await pidIn(pid);
    process.kill(await pidIn(parent), 'SIGKILL');
    expect([(await running).stdout, isRunning(child)]).toEqual(['killed', false]);
  });

  test('that is closed starts no further command, and lets its owner exit', async () => {
    const { stdout } = await node(`const runner = (await import('${ROOT}/dist/system/runner.js')).startRunner();
      const run = async () => console.log((await runner.run({ argv: ['true'], env: process.env })).status);
      await run();
      runner.close();
      await run();`);
    expect(stdout).toBe('0\nkilled');
  });

  test('does not take a lack of file descriptors for a missing git', async () => {
    const { stdout } = await node(
      `const { localMachine } = await import('${ROOT}/dist/system/local-machine.js');
      const { createGit } = await import('${ROOT}/dist/host/git/git.js');
      const git = createGit(localMachine(process.env), { defaultErrorCode: 'CLONE_FAILED' });
      const { openSync, writeSync } = await import('node:fs');
      try { for (;;) openSync('/dev/null'); } catch {}
      await git.standalone.run(['version']).catch(({ message, hint }) => writeSync(1, message + hint));`,
      'ulimit -n 256',
    );
    expect(stdout).toMatch(/EMFILE.*limits on open files/s);
  });
});

test('the end of a named pipe is found without the event that macOS does not send', async () => {
  const path = sandbox.path();
  makeFifos([path]);
  const pipe = openPipe(path, () => undefined, 'darwin');
  (pipe.socket as unknown as { _handle: { readStop(): void } })._handle.readStop();
  pipe.socket._read = () => undefined;
  closeSync(pipe.writer);
  await pipe.closed;
  expect(pipe.socket.readableEnded).toBe(false);
});
