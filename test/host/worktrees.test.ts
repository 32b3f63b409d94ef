import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { branchNameProblem } from '../../contract/refs.ts';
import * as worktrees from '../../host/worktrees/index.ts';
import { busyCheckout, git, stateOf, writeFiles } from '../support/git.ts';
import { useSandbox } from '../support/sandbox.ts';

const sandbox = useSandbox();

function checkout(): string {
  const path = sandbox.path('checkout');
  git('/', 'clone', '--quiet', sandbox.remote().path, path);
  return path;
}
const commitIn = (path: string) =>
  git(path, 'commit', '--allow-empty', '--message', 'Work') && git(path, 'rev-parse', 'HEAD');
const branches = (repo: string) => git(repo, 'branch', '--format=%(refname:short)').split('\n');

describe('slug', () => {
  test('is readable, and names the folder and the branch', () => {
    expect(['Fix Login!', '../../etc', 'Größe.lock', 'Café'].map(worktrees.slug)).toEqual([
      'fix-login',
      'etc',
      expect.stringMatching(/^gro-e-lock-\w{8}$/),
      'cafe',
    ]);
    expect([worktrees.dir('/r', 'A b'), worktrees.branch('A b')]).toEqual(['/r/.slipway/worktrees/a-b', 'slipway/a-b']);
    expect(new Set(['修正', '機能', '', `${'x'.repeat(99)}1`, `${'x'.repeat(99)}2`].map(worktrees.slug)).size).toBe(5);
  });

  test('of any name is safe, and its own slug', () => {
    fc.assert(
      fc.property(fc.oneof(fc.string({ maxLength: 200, size: 'max' }), fc.string({ unit: 'binary' })), (name) => {
        const slug = worktrees.slug(name);
        expect(slug).toMatch(/^[a-z\d][a-z\d-]{0,59}$/);
        expect([branchNameProblem(slug), worktrees.slug(slug)]).toEqual([undefined, slug]);
      }),
      { seed: 1, numRuns: 500 },
    );
  });
});

describe('create', () => {
  test("starts from HEAD with a warning for uncommitted work, or from that work, and leaves the user's checkout as it was", async () => {
    const repo = busyCheckout(checkout());
    const before = stateOf(repo);
    const plain = await worktrees.create(repo, 'One');
    expect(plain).toMatchObject({
      path: join(repo, '.slipway/worktrees/one'),
      branch: 'slipway/one',
      head: git(repo, 'rev-parse', 'HEAD'),
    });
    expect([plain.warnings, git(plain.path, 'status', '--porcelain')]).toEqual([
      [expect.stringContaining('uncommitted work')],
      '',
    ]);

    const dirty = await worktrees.create(repo, 'two', { dirty: true, detach: true });
    expect([dirty.branch, dirty.warnings, git(dirty.path, 'status', '--porcelain')]).toEqual([undefined, [], '']);
    expect(git(dirty.path, 'diff', '--name-only', 'HEAD~', 'HEAD').split('\n')).toEqual([
      'README.md',
      'staged.txt',
      'untracked.txt',
    ]);
    expect(stateOf(repo)).toEqual(before);
    expect((await worktrees.list(repo)).map(({ slug }) => slug)).toEqual(['one', 'two']);
  });

  test("finds no uncommitted work where the checkout's own settings find none", async () => {
    const repo = checkout();
    git(repo, 'config', 'core.autocrlf', 'true');
    git(repo, 'config', 'core.fileMode', 'false');
    writeFiles(repo, { 'a.txt': 'a\r\n' });
    chmodSync(join(repo, 'README.md'), 0o755);
    expect((await worktrees.create(repo, 'a', { dirty: true })).head).toBe(git(repo, 'rev-parse', 'HEAD'));
  });

  test('starts from a base, and many at once do not trip over each other', async () => {
    const repo = checkout();
    const made = await Promise.all(
      Array.from({ length: 8 }, (_, at) => worktrees.create(repo, `w${at}`, { base: 'origin/main~' })),
    );
    expect(made.map(({ path }) => readFileSync(join(path, 'README.md'), 'utf8'))).toEqual(Array(8).fill('one\n'));
    await expect(worktrees.create(repo, 'x', { base: '--all' })).rejects.toMatchObject({ code: 'BASE_NOT_FOUND' });
  });

  test('fails clearly, and changes nothing, on what it cannot use', async () => {
    const [repo, empty] = [checkout(), sandbox.path()];
    git('/', 'init', empty);
    await worktrees.create(repo, 'taken');
    git(repo, 'branch', 'slipway/kept');
    writeFiles(repo, { '.slipway/worktrees/left/precious': '' });
    const before = git(repo, 'for-each-ref');
    for (const [path, name, code, words] of [
      [sandbox.path(), 'a', 'NOT_A_REPOSITORY', 'does not exist'],
      [join(repo, '.slipway'), 'a', 'NOT_A_REPOSITORY', 'not the top'],
      [empty, 'a', 'EMPTY_REPOSITORY', 'no commit'],
      [repo, 'Taken', 'WORKSPACE_CONFLICT', 'is in use'],
      [repo, 'left', 'WORKSPACE_CONFLICT', 'leftover folder'],
      [repo, 'kept', 'BRANCH_CONFLICT', 'slipway/kept'],
    ] as const) {
      await expect(worktrees.create(path, name)).rejects.toMatchObject({
        code,
        message: expect.stringContaining(words),
      });
    }
    expect([git(repo, 'for-each-ref'), readdirSync(empty)]).toEqual([before, ['.git']]);
    expect(readdirSync(join(repo, '.slipway/worktrees')).sort()).toEqual(['.gitignore', 'left', 'taken']);
  });
});

describe('createOrReuse', () => {
  test('reuses what git lists, refuses a plain folder, and makes a deleted one again on its branch', async () => {
    const [repo, elsewhere] = [checkout(), sandbox.path()];
    const { path } = await worktrees.createOrReuse(repo, 'a');
    const head = commitIn(path);
    expect(await worktrees.createOrReuse(repo, 'a')).toMatchObject({ reused: true, head });

    git(repo, 'worktree', 'add', '--detach', elsewhere);
    for (const folder of [path, elsewhere]) rmSync(folder, { recursive: true });
    mkdirSync(path);
    await expect(worktrees.createOrReuse(repo, 'a')).rejects.toMatchObject({ code: 'WORKSPACE_CONFLICT' });
    rmSync(path, { recursive: true });
    expect(await worktrees.createOrReuse(repo, 'a')).toMatchObject({ reused: false, head, branch: 'slipway/a' });
    expect(git(repo, 'worktree', 'list')).toContain(elsewhere);
  });
});

describe('copyIncludes', () => {
  test('copies the ignored files that match, with their modes, and warns of each that it must not', async () => {
    const [repo, outside] = [checkout(), sandbox.path()];
    const { path } = await worktrees.create(repo, 'a');
    const files = [
      '.env',
      'app/.env.local',
      '.env.other',
      'run.log',
      'other.log',
      'tracked/.env',
      'linked/.env',
      'node_modules/x/.env',
      'plain.txt',
    ];
    writeFiles(repo, {
      ...Object.fromEntries(files.map((name) => [name, 'secret'])),
      '.worktreeinclude': '\uFEFF# Mine\r\nrun.log\r\nplain.txt\r\nabsent\r\n',
    });
    chmodSync(join(repo, '.env'), 0o640);
    symlinkSync('.env', join(repo, '.env.local'));
    writeFiles(path, { 'tracked/.env': 'theirs' });
    git(path, 'add', '--force', 'tracked/.env');
    mkdirSync(outside);
    symlinkSync(outside, join(path, 'linked'));

    const { copied, warnings } = await worktrees.copyIncludes(repo, path);
    expect(copied).toEqual(['.env', 'app/.env.local', 'run.log']);
    expect(warnings.map((warning) => warning.split(' ')[0])).toEqual(['.env.local', 'linked/.env', 'tracked/.env']);
    expect([
      statSync(join(path, '.env')).mode & 0o777,
      readFileSync(join(path, 'tracked/.env'), 'utf8'),
      readdirSync(outside),
    ]).toEqual([0o640, 'theirs', []]);
    await expect(worktrees.copyIncludes(outside, path)).rejects.toMatchObject({ code: 'NOT_A_REPOSITORY' });
  });
});

describe('hasChanges and diff', () => {
  test.each<[string, (path: string) => unknown, string]>([
    ['an unstaged edit', (path) => writeFiles(path, { 'a.txt': 'b\n' }), '+b'],
    ['an untracked file', (path) => writeFiles(path, { 'new/file': 'x\n' }), 'b/new/file'],
    ['a staged deletion', (path) => git(path, 'rm', 'a.txt'), 'deleted file'],
    ['what only the index has', (path) => git(path, 'update-index', '--chmod=+x', 'a.txt'), 'new mode'],
    [
      'an edit that the index hides',
      (path) => [git(path, 'update-index', '--assume-unchanged', 'a.txt'), writeFiles(path, { 'a.txt': 'b\n' })],
      '+b',
    ],
    ['a nested repository', (path) => git(path, 'init', 'inner'), '"inner"'],
  ])('agree on %s', async (_, change, shown) => {
    const { path } = await worktrees.create(checkout(), 'a');
    writeFiles(path, { 'ignored.log': '' });
    expect([await worktrees.hasChanges(path), await worktrees.diff(path)]).toEqual([false, '']);
    change(path);
    expect([await worktrees.hasChanges(path), await worktrees.diff(path)]).toEqual([
      true,
      expect.stringContaining(shown),
    ]);
  });
});

describe('remove', () => {
  test('takes the branch along, unless only that reaches its commits', async () => {
    const repo = checkout();
    const [, own, tagged] = await Promise.all(['clean', 'own', 'tagged'].map((name) => worktrees.create(repo, name)));
    commitIn(own?.path ?? '');
    git(tagged?.path, 'commit', '--allow-empty', '--message', 'Tagged');
    git(tagged?.path, 'tag', 'v1');
    const kept = [];
    for (const name of ['clean', 'own', 'tagged']) kept.push((await worktrees.remove(repo, name)).branchKept);
    expect([kept, branches(repo), await worktrees.list(repo)]).toEqual([
      [false, true, false],
      ['main', 'slipway/own'],
      [],
    ]);
  });

  test('refuses uncommitted work and detached commits, and with force discards them', async () => {
    const repo = checkout();
    const [dirty, detached] = [
      await worktrees.create(repo, 'dirty'),
      await worktrees.create(repo, 'detached', { detach: true }),
    ];
    commitIn(dirty.path);
    writeFiles(dirty.path, { work: '' });
    git(detached.path, 'commit', '--allow-empty', '--message', 'Detached');
    for (const { slug, path } of [dirty, detached]) {
      await expect(worktrees.remove(repo, slug)).rejects.toMatchObject({
        code: 'UNSAVED_WORK',
        message: expect.stringContaining(path),
      });
      expect([existsSync(path), await worktrees.remove(repo, slug, { force: true }), existsSync(path)]).toEqual([
        true,
        { branchKept: false },
        false,
      ]);
    }
    expect(branches(repo)).toEqual(['main']);
  });
});
