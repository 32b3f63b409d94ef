import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { execa } from 'execa';
import { endProcesses } from '../../system/end-processes.ts';
import { tryLock } from '../../system/lock.ts';
import { readPs, identify, identifyChild, isAlive, type ProcessIdentity } from '../../system/process-table.ts';
import { ROOT, useSandbox } from '../support/sandbox.ts';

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
