import { expect, test } from '@jest/globals';
import { useSite } from '../support/site.ts';

const site = useSite();

test('the command line warns of a stale snapshot, takes a new one, and obeys --protect and --allow', async () => {
  const [remote, id] = [site.remote(), site.id()];
  const run = await site.cli(['run', '--id', id, '--repo', remote.path, '--protect', '*.js', '--', 'touch', 'b.txt']);
  expect(run.exitCode).toBe(0);
  await site.slipway.get(id).exec(['sh', '-c', 'echo x >> a.js']);
  const diff = await site.cli(['diff', id, '--stat']);
  expect([diff.exitCode, diff.stdout.includes('a.js'), diff.stdout.includes('b.txt')]).toEqual([0, false, true]);
  expect(diff.stderr).toContain(`\`slipway snapshot ${id}\` records them.`);

  const snapshot = await site.cli(['snapshot', id]);
  expect([snapshot.exitCode, snapshot.stdout]).toEqual([
    0,
    expect.stringMatching(/^Took a snapshot[^]*a\.js[^]*protected paths: a\.js\./),
  ]);
  const refused = await site.cli(['push', id, '--protect', 'b.txt', '--allow', 'secrets']);
  expect([refused.exitCode, refused.stderr]).toEqual([
    1,
    expect.stringMatching(/UNSAFE_WORK[^]*protected paths: a\.js, b\.txt\.[^]*--allow protected/),
  ]);
  const pushed = await site.cli(['push', id, '--allow', 'protected', '--allow', 'secrets']);
  expect([pushed.exitCode, pushed.stdout]).toEqual([0, expect.stringContaining('protected paths: a.js.')]);
  expect(remote.git('show', `slipway/${id}:a.js`)).toBe('x');
});
