import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { SUBJECTS } from '../support/executors.ts';
import { addLfsFile, lfsPointer } from '../support/lfs.ts';
import { sh, useSite } from '../support/site.ts';

const site = useSite();

describe.each(SUBJECTS)('LFS files on $executor', (subject) => {
  const agent = sh('cat big.bin; touch big.bin; git status --porcelain');

  test('are fetched, and do not look modified', async () => {
    const remote = site.remote();
    addLfsFile(remote, 'large\n');
    const result = await site.run({ ...subject.on(site, remote), agent });
    expect([result.failure, await site.log(result.id)]).toEqual([undefined, 'large\n']);
  });

  test('stay pointers when the request says so', async () => {
    const remote = site.remote();
    addLfsFile(remote, 'large\n');
    const result = await site.run({ ...subject.on(site, remote), agent, lfs: false });
    expect(await site.log(result.id)).toBe(lfsPointer('large\n').text);
  });

  test('that the remote lacks fail the launch', async () => {
    const remote = site.remote();
    addLfsFile(remote, 'large\n');
    rmSync(join(remote.path, 'lfs'), { recursive: true });
    expect((await site.run({ ...subject.on(site, remote), agent })).failure).toMatchObject({
      code: 'LFS_FAILED',
      step: 'fetchRef',
    });
  });
});
