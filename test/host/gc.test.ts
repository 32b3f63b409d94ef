import { existsSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { git } from '../support/git.ts';
import { sh, useSite } from '../support/site.ts';

const site = useSite();

test('gc removes what is old and holds no work, says why the rest stays, and drops snapshots only when asked', async () => {
  const repo = site.remote().path;
  const run = (name: string, script: string, more = {}) =>
    site.run({ id: site.id(name), repo, agent: sh(script), ...more });
  const [clean, dirty, gone] = [
    await run('a', ':'),
    await run('b', 'touch work'),
    await run('c', 'touch work', { keep: 'never' }),
  ];
  const running = await site.slipway.launch({ id: site.id('d'), repo, agent: sh('exec sleep 600') });
  const snapshots = () =>
    git(clean.snapshot?.repo, 'for-each-ref', '--format=%(refname)', 'refs/slipway/snapshots').split('\n');
  const kept = [
    { id: dirty.id, reason: 'Its workspace has changes that were not applied or pushed.' },
    { id: running.id, reason: 'It is running.' },
  ];

  expect(await site.slipway.gc()).toMatchObject({
    removed: [],
    kept: [{ reason: 'It ended less than 7d ago.' }, {}, {}, {}],
  });
  const dry = await site.json(['gc', '--older-than', '0s', '--dry-run', '--snapshots']);
  const refs = [clean, gone].map(({ snapshot }) => snapshot?.ref);
  expect(dry.value).toEqual({
    dryRun: true,
    removed: [clean.id, gone.id],
    spares: [],
    kept,
    leftovers: [],
    snapshots: refs,
    hasMore: false,
  });
  expect([existsSync(clean.workspace ?? ''), snapshots().length]).toEqual([true, 3]);

  const onlyCopy = { id: gone.id, reason: expect.stringContaining('all that is left') };
  expect(await site.slipway.gc({ olderThan: '0s' })).toMatchObject({
    removed: [clean.id],
    kept: [kept[0], onlyCopy, kept[1]],
    snapshots: [],
  });
  expect([existsSync(clean.workspace ?? '/'), snapshots().length]).toEqual([false, 3]);
  expect((await site.slipway.list()).map(({ id }) => id).sort()).toEqual([dirty.id, gone.id, running.id]);

  expect((await site.slipway.gc({ olderThan: '1h', snapshots: true })).snapshots).toEqual([]);
  expect((await site.slipway.gc({ olderThan: '0s', snapshots: true })).snapshots).toEqual(refs);
  expect([snapshots(), (await running.stop()).snapshot?.fileCount]).toEqual([[dirty.snapshot?.ref], 0]);
});
