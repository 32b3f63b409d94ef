import { randomBytes } from 'node:crypto';
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { describeOn } from '../support/executors.ts';
import { git, gitWith } from '../support/git.ts';
import { sh, useInProcessSite } from '../support/site.ts';

const site = useInProcessSite({ config: () => ({ cache: { share: true }, spares: { count: 0 } }) });
const SHARING = ['local', 'sandbox', 'docker'];

const packsOf = (gitDir: string) =>
  readdirSync(join(gitDir, 'objects/pack')).flatMap((name) =>
    name.endsWith('.pack') ? [join(gitDir, 'objects/pack', name)] : [],
  );
const inodesOf = (gitDir: string) => packsOf(gitDir).map((path) => statSync(path).ino);

/** Has 300 kB in its history that `main` no longer has. */
function remoteWithHistory() {
  const remote = site.remote();
  const old = remote.commit('refs/heads/main', { heavy: randomBytes(300_000).toString('base64') }, remote.main);
  return { ...remote, old, main: remote.commit('refs/heads/main', { heavy: 'light\n' }, old) };
}

describeOn(SHARING, { appliesTo: SHARING })('a workspace that shares its history, on $executor', (subject) => {
  test('has no copy of it, outlives the mirror, and delivers its work', async () => {
    const remote = remoteWithHistory();
    const agent = sh(`echo work >work.txt; git cat-file -s ${remote.old}:heavy`);
    const { id, snapshot, warnings } = await site.run({ ...subject.on(site, remote), agent });
    const launch = site.slipway.get(id);
    expect([await site.log(id), snapshot?.fileCount, warnings]).toEqual(['400000\n', 1, []]);
    // On a remote machine, the launch's folder would also have the copies of the mirror and of the snapshot store.
    const copies = await launch.exec(['sh', '-c', `find ${subject.isOnHost ? '.' : '..'} -type f -size +200k`]);
    expect(copies).toMatchObject({ exitCode: 0, stdout: '' });
    expect(inodesOf(snapshot?.repo ?? '')).toEqual(expect.arrayContaining(inodesOf(site.home.mirror(remote.path))));

    rmSync(site.home.mirror(remote.path), { recursive: true });
    const tip = remote.commit(`refs/heads/slipway/${id}`, { theirs: '' }, remote.main);
    const resumed = await launch.resume({
      sync: true,
      agent: sh('git fsck --full --no-dangling; cat theirs work.txt'),
    });
    expect(await resumed.result()).toMatchObject({ state: 'completed', head: tip });
    await launch.push();
    expect(remote.git('show', `slipway/${id}:work.txt`)).toBe('work');
    await launch.rm();
    expect(readdirSync(site.home.sharedHistories)).not.toContain(id);
    git(snapshot?.repo, 'fsck', '--full');
  });

  test('cannot write to the packs, and replaces them if they are damaged', async () => {
    const remote = remoteWithHistory();
    const draft = subject.on(site, remote);
    const packs = '"$(cat .git/objects/info/alternates)"/pack';
    // Root ignores file modes, and nothing contains a launch on `local`.
    const probe = subject.isOnHost
      ? `case ${packs} in "$PWD"/*) exit 1; esac; find ${packs} -type f ! -perm 444`
      : `for pack in ${packs}/*.pack; do ! chmod u+w "$pack"; ! echo >>"$pack"; ! rm -f "$pack"; done 2>/dev/null; ls ${packs}/*.pack >/dev/null`;
    const [pack = ''] = await site.run(draft).then(() => packsOf(site.home.mirror(remote.path)));
    const { size, mode } = statSync(pack);
    const probed = await site.run({ ...draft, agent: sh(probe) });
    expect([probed.state, await site.log(probed.id), statSync(pack)]).toMatchObject(['completed', '', { size, mode }]);

    chmodSync(pack, 0o644);
    writeFileSync(pack, Buffer.alloc(size));
    const { state, snapshot } = await site.run({ ...draft, agent: sh('git fsck --full; touch work') });
    expect([state, snapshot?.fileCount]).toEqual(['completed', 1]);
  });
});

test("a spare's shared history goes with the launch that takes it", async () => {
  const request = { repo: remoteWithHistory().path, warm: { script: 'true' } };
  await site.slipway.warm(request, { count: 1 });
  const [spareId = ''] = readdirSync(site.home.spares);
  const { id, warm, state } = await site.run({ ...request, agent: sh('git fsck --full') });
  expect([state, warm?.spare]).toEqual(['completed', true]);
  await site.slipway.get(id).rm();
  expect([id, spareId].filter((name) => existsSync(join(site.home.sharedHistories, name)))).toEqual([]);
});

test('gc removes the shared history that a removed launch has left, and no other', async () => {
  const { id } = await site.run({ repo: site.remote().path, agent: sh('touch work') });
  mkdirSync(join(site.home.sharedHistories, 'removed/workspace'), { recursive: true });
  await site.slipway.gc();
  expect([id, 'removed'].filter((name) => existsSync(join(site.home.sharedHistories, name)))).toEqual([id]);
});

describe('by default', () => {
  const site = useInProcessSite();

  test("gc leaves the store's packs shared with the mirror, and drops what no snapshot needs once the mirror is gone", async () => {
    const remote = site.remote();
    const unrelated = remote.commit('refs/heads/unrelated', { unrelated: 'file' }, remote.main);
    const { snapshot } = await site.run({ repo: remote.path, agent: sh('touch work') });
    const [store = '', mirror] = [snapshot?.repo, site.home.mirror(remote.path)];
    await site.slipway.gc({ snapshots: true });
    expect(inodesOf(store)).toEqual(expect.arrayContaining(inodesOf(mirror)));

    rmSync(mirror, { recursive: true });
    await site.slipway.gc({ snapshots: true });
    git(store, 'fsck', '--full');
    expect(git(store, 'ls-tree', '--name-only', snapshot?.commit ?? '', 'work')).toBe('work');
    expect(() => git(store, 'cat-file', '-e', unrelated)).toThrow();
  });

  test('a workspace on `local` has its own objects, and a large copy names the setting', async () => {
    const repo = site.remote().path;
    const { workspace = '', warnings } = await site.run({ repo });
    const mirror = site.home.mirror(repo);
    expect([existsSync(join(workspace, '.git/objects/info/alternates')), warnings]).toEqual([false, []]);
    expect(inodesOf(mirror)).not.toContain(inodesOf(join(workspace, '.git'))[0]);

    // Git never opens a pack whose only object nothing refers to.
    const blob = gitWith(workspace, ['hash-object', '-w', '--stdin'], 'unused');
    const hash = gitWith(workspace, ['pack-objects', '-q', join(workspace, 'pack')], `${blob}\n`);
    for (const extension of ['pack', 'idx'])
      renameSync(join(workspace, `pack-${hash}.${extension}`), join(mirror, `objects/pack/pack-${hash}.${extension}`));
    chmodSync(join(mirror, `objects/pack/pack-${hash}.pack`), 0o644);
    truncateSync(join(mirror, `objects/pack/pack-${hash}.pack`), 210e6);
    const large = await site.run({ repo, keep: 'never' });
    expect(large.warnings).toEqual([expect.stringMatching(/copy of 210 ?MB of history.*cache: { share: true }/)]);
  });
});
