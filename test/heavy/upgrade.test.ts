import { appendFileSync, cpSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { execa } from 'execa';
import { useManagedSite } from '../support/managed.ts';
import { ROOT } from '../support/sandbox.ts';
import { sh } from '../support/site.ts';
import { awaitFile } from '../support/wait.ts';

const { site, github } = useManagedSite({ hasWorker: false });

test('an agent goes on, with its credentials and its log, when the version that started it is replaced and deleted', async () => {
  const earlier = site.path('earlier');
  cpSync(join(ROOT, 'dist'), join(earlier, 'dist'), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(earlier, 'node_modules'));
  const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  writeFileSync(join(earlier, 'package.json'), JSON.stringify({ ...manifest, version: '0.0.1' }));
  for (const bundle of ['agentctl.cjs', 'bridge.cjs'])
    appendFileSync(join(earlier, 'dist/bundles', bundle), '// Earlier');
  await site.startWorker({ program: [join(earlier, 'dist/cli/main.js'), 'worker'] });

  const release = site.path();
  const agent = sh(`echo before; ${awaitFile(release)}; git fetch --quiet; echo after | tee work`);
  const launch = await site.slipway.launch({ repo: github().repository().url, agent });
  await site.killWorker('SIGTERM');
  rmSync(earlier, { recursive: true });
  await site.startWorker();

  const shell = await launch.shell({ command: ['true'] });
  shell.stdout.resume();
  expect(await shell.exited).toEqual({ exitCode: 0 });
  writeFileSync(release, '');
  expect(await launch.result()).toMatchObject({ state: 'completed', snapshot: { files: [{ path: 'work' }] } });
  expect(await site.log(launch.id)).toBe('before\nafter\n');
});

test("the systemd unit is valid, and leaves the worker's children alone", async () => {
  const unit = readFileSync(join(ROOT, 'deploy/slipway.service'), 'utf8');
  const copy = site.path('slipway.service');
  writeFileSync(copy, unit);
  expect((await execa({ all: true })`systemd-analyze verify ${copy}`).all).toBe('');
  expect(unit).toMatch(/^KillMode=process$/m);
});
