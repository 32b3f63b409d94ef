import { randomBytes } from 'node:crypto';
import { chmodSync, readdirSync, rmSync, statSync, truncateSync } from 'node:fs';
import { basename, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { startForge, type Forge } from '../support/forge.ts';
import { emptyRemote, git, writeFiles, type Remote } from '../support/git.ts';
import { sh, useInProcessSite } from '../support/site.ts';

const site = useInProcessSite({ timing: { gitStall: '4s' } });
let forge: Forge;
beforeAll(async () => (forge = await startForge(site.remotes)));
afterAll(() => forge.close());
const urlOf = ({ path }: Remote, at = forge) => `${at.url}/${basename(path)}`;

describe('the base', () => {
  test("is the remote's HEAD when none is given, whatever that is called", async () => {
    const remote = emptyRemote(site.path(), 'trunk');
    const trunk = remote.commit('refs/heads/trunk', { a: '' });
    remote.commit('refs/heads/main', { b: '' });
    expect(await site.run({ repo: remote.path })).toMatchObject({
      head: trunk,
      base: { ref: 'origin/trunk', commit: trunk },
    });
    remote.git('symbolic-ref', 'HEAD', 'refs/heads/main');
    expect((await site.run({ repo: remote.path })).base?.branch).toBe('main');
    expect(git(site.home.mirror(remote.path), 'symbolic-ref', 'HEAD')).toBe('refs/heads/main');
  });

  test("follows a forge's HEAD, which is asked for by name only where its commit leaves a doubt", async () => {
    const remote = site.remote();
    let wasAsked = false;
    // A fetch lists only the refs that it wants.
    const listen = (body: Buffer) => (wasAsked ||= body.includes('ls-refs') && !body.includes('ref-prefix refs/'));
    const own = await startForge(site.remotes, { intercept: (request) => !request.on('data', listen) });
    const launch = async () => {
      wasAsked = false;
      const { base, failure } = await site.run({ repo: urlOf(remote, own) });
      return [base?.branch ?? failure?.code, wasAsked];
    };
    const moveHead = (branch: string) => remote.git('symbolic-ref', 'HEAD', `refs/heads/${branch}`);
    expect(await launch()).toEqual(['main', false]);
    remote.commit('refs/heads/main', { pushed: '' }, remote.main);
    expect(await launch()).toEqual(['main', false]);

    remote.git('branch', 'twin', 'main');
    moveHead('twin');
    expect(await launch()).toEqual(['twin', true]);
    remote.git('branch', 'old', remote.root);
    moveHead('old');
    expect([await launch(), await launch()]).toEqual([
      ['old', true],
      ['old', false],
    ]);
    moveHead('gone');
    expect(await launch()).toEqual(['BASE_NOT_FOUND', true]);
    own.close();
  });

  test("is not guessed when the remote's HEAD leads nowhere", async () => {
    const remote = emptyRemote(site.path(), 'gone');
    remote.commit('refs/heads/main', { a: '' });
    expect((await site.run({ repo: remote.path })).failure).toMatchObject({
      code: 'BASE_NOT_FOUND',
      hint: expect.stringContaining('--base'),
    });
  });

  test('is not guessed from the last launch when a checkout has since detached its HEAD', async () => {
    const repo = site.path();
    git('/', 'clone', '--quiet', site.remote().path, repo);
    expect((await site.run({ repo })).base?.branch).toBe('main');
    git(repo, 'switch', '--quiet', '--detach');
    expect((await site.run({ repo })).failure?.code).toBe('BASE_NOT_FOUND');
  });

  test('gets its likely spelling', async () => {
    expect((await site.run({ repo: site.remote().path, base: 'man' })).failure?.hint).toContain('Did you mean "main"?');
  });

  test('and so does a selected branch', async () => {
    expect((await site.run({ repo: site.remote().path, branch: 'refs/heads/main' })).failure?.hint).toBe(
      'Did you mean "main"?',
    );
  });

  test('is named in full where a local branch would shadow it', async () => {
    const remote = site.remote();
    const result = await site.run({
      repo: remote.path,
      pr: 7,
      branch: 'origin/main',
      agent: sh('git rev-parse "$SLIPWAY_BASE"'),
    });
    expect(await site.log(result.id)).toBe(`${remote.main}\n`);
  });
});

describe('a workspace', () => {
  test("with no selection goes on from origin's branch of the launch, where there is one", async () => {
    const remote = site.remote();
    const id = site.id();
    const head = remote.commit(`refs/heads/slipway/${id}`, { 'earlier.txt': '' }, remote.root);
    expect(await site.run({ id, repo: remote.path })).toMatchObject({
      head,
      branch: `slipway/${id}`,
      base: { commit: remote.main },
    });
  });

  test('is a whole repository of the real remote, which shares nothing with the mirror', async () => {
    const remote = site.remote();
    remote.git('tag', '-a', '-m', 'One', 'v1', remote.root);
    const repo = urlOf(remote);
    const { workspace = '' } = await site.run({ repo, pr: 7 });
    const packs = join(workspace, '.git/objects/pack');
    expect(new Set(readdirSync(packs).map((name) => statSync(join(packs, name)).nlink))).toEqual(new Set([1]));

    rmSync(site.home.mirror(repo), { recursive: true });
    expect(git(workspace, 'fsck', '--full', '--no-dangling')).toBe('');
    expect(git(workspace, 'remote', 'get-url', 'origin')).toBe(repo);
    expect(git(workspace, 'describe')).toMatch(/^v1-1-g/);
    expect(git(workspace, 'branch', '--format=%(refname:short) [%(upstream)]')).toBe('pr-7 []');
  });

  test('of a selected branch can push to it', async () => {
    const remote = site.remote();
    const result = await site.run({
      repo: remote.path,
      branch: 'main',
      agent: sh('git commit --allow-empty -m More; git push'),
    });
    expect([result.state, remote.git('log', '-1', '--format=%s', 'main')]).toEqual(['completed', 'More']);
  });

  test('can have SHA-256 objects, or come from a shallow clone', async () => {
    const modern = emptyRemote(site.path(), 'main', '--object-format=sha256');
    const head = modern.commit('refs/heads/main', { a: '' });
    const result = await site.run({ repo: modern.path });
    expect(result.failure ?? result.head).toBe(head);

    const [remote, shallow] = [site.remote(), site.path()];
    git('/', 'clone', '--depth=1', `file://${remote.path}`, shallow);
    expect(await site.run({ repo: shallow, agent: sh('git log') })).toMatchObject({
      state: 'completed',
      head: remote.main,
    });
  });

  test('is never made in a folder that was there before', async () => {
    const id = site.id();
    writeFiles(site.home.workspace(id), { precious: '' });
    expect((await site.run({ id, repo: site.remote().path })).failure?.code).toBe('WORKSPACE_CONFLICT');
    expect(readdirSync(site.home.workspace(id))).toEqual(['precious']);
  });
});

describe('the mirror', () => {
  test('spares a second launch the download, however the address is spelled', async () => {
    const remote = site.remote();
    remote.commit('refs/heads/main', { big: randomBytes(300_000).toString('base64') }, remote.main);
    await site.run({ repo: urlOf(remote), pr: 7 });
    const [sent, pushed] = [forge.sent, remote.commit('refs/pull/7/head', { more: '' }, remote.pr)];
    expect(sent).toBeGreaterThan(300_000);
    expect((await site.run({ repo: `${urlOf(remote).replace(/\.git$/, '')}/`, pr: 7 })).head).toBe(pushed);
    expect(forge.sent - sent).toBeLessThan(10_000);
  });

  test('serves many launches at once', async () => {
    const remote = site.remote();
    const results = await Promise.all(Array.from({ length: 8 }, () => site.run({ repo: remote.path, pr: 7 })));
    expect(results.map(({ failure, head }) => failure ?? head)).toEqual(Array(8).fill(remote.pr));
  });

  test('follows a branch that has become a folder of branches', async () => {
    const remote = site.remote();
    remote.git('branch', 'topic', remote.root);
    await site.run({ repo: remote.path, branch: 'topic' });
    remote.git('branch', '--move', 'topic', 'topic/a');
    expect(await site.run({ repo: remote.path, branch: 'topic/a' })).toMatchObject({
      state: 'completed',
      head: remote.root,
    });
  });

  test.each([
    ['a stale lock', (mirror: string) => writeFiles(mirror, { 'refs/heads/main.lock': '' })],
    ['no HEAD', (mirror: string) => rmSync(join(mirror, 'HEAD'))],
    [
      'packs that were cut short',
      (mirror: string) => {
        for (const name of readdirSync(join(mirror, 'objects/pack'))) {
          chmodSync(join(mirror, 'objects/pack', name), 0o600);
          truncateSync(join(mirror, 'objects/pack', name), 20);
        }
      },
    ],
  ])('is made anew when it has %s', async (_, damage) => {
    const remote = site.remote();
    await site.run({ repo: remote.path });
    damage(site.home.mirror(remote.path));
    const head = remote.commit('refs/heads/main', { more: '' }, remote.main);
    const result = await site.run({ repo: remote.path, agent: sh('git fsck --full') });
    expect([result.failure, result.head]).toEqual([undefined, head]);
  });
});

describe('a remote', () => {
  test('that is empty says so', async () => {
    const repo = emptyRemote(site.path()).path;
    for (const more of [{}, { base: 'main' }, { prepare: 'true' }]) {
      expect((await site.run({ repo, ...more })).failure).toMatchObject({ code: 'EMPTY_REPOSITORY', step: 'clone' });
    }
  });

  test('that does not exist says so', async () => {
    for (const repo of [site.path(), `${forge.url}/nothing.git`]) {
      expect((await site.run({ repo })).failure).toMatchObject({
        code: 'CLONE_FAILED',
        hint: expect.stringContaining('Check the address'),
      });
    }
  });

  test('that refuses is AUTH_FAILED without a prompt, and the warm mirror gives nothing', async () => {
    const own = await startForge(site.remotes);
    const repo = urlOf(site.remote(), own);
    expect((await site.run({ repo })).state).toBe('completed');
    own.login = 'user:password';
    expect((await site.run({ repo })).failure).toMatchObject({ code: 'AUTH_FAILED', step: 'clone' });
    own.close();
  });

  test('that hangs is given up', async () => {
    const own = await startForge(site.remotes);
    own.isHanging = true;
    const { failure } = await site.run({ repo: urlOf(site.remote(), own) });
    own.close();
    expect(failure).toMatchObject({ code: 'CLONE_FAILED', message: expect.stringContaining('no progress') });
  });

  test('that is a checkout gets a warning for its uncommitted work', async () => {
    const [remote, checkout] = [site.remote(), site.path()];
    git('/', 'clone', remote.path, checkout);
    expect((await site.run({ repo: checkout })).warnings).toEqual([]);
    writeFiles('/', { [`${site.env.HOME}/.config/git/ignore`]: '.DS_Store\n', [`${checkout}/.DS_Store`]: '' });
    expect((await site.run({ repo: checkout })).warnings).toEqual([]);
    writeFiles(checkout, { 'draft.txt': '' });
    expect((await site.run({ repo: checkout })).warnings).toEqual([
      `${checkout} has uncommitted work, which this launch does not have.`,
    ]);
  });
});
