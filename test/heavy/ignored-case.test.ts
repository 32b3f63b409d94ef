import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { edit, finished } from '../support/gate.ts';
import { git, type Remote } from '../support/git.ts';
import { useInProcessSite } from '../support/site.ts';

const run = (program: string, ...args: string[]) => execFileSync(program, args, { encoding: 'utf8', stdio: 'pipe' });

// Before the site's own hook, which removes the folder.
const undo: (() => void)[] = [];
afterAll(() => undo.toReversed().forEach((step) => step()));

const site = useInProcessSite();
const disk = dirname(site.home.workspace('any'));

// The workspaces and the mirrors are on exFAT, which ignores case as the disks of macOS do.
beforeAll(() => {
  const image = site.path('image');
  run('truncate', '--size=64M', image);
  run('mkfs.exfat', image);
  const device = run('losetup', '--find', '--show', image).trim();
  undo.push(() => run('losetup', '--detach', device));
  mkdirSync(disk, { recursive: true });
  run('mount.exfat-fuse', '-o', 'fmask=133', device, disk);
  undo.push(() => run('umount', '--lazy', disk));
  mkdirSync(join(disk, '.mirrors'));
  symlinkSync(join(disk, '.mirrors'), site.home.cache);
});

function collidingRemote() {
  const remote = site.remote();
  const files = { 'readme.md': 'lower case\n', 'Docs/a.md': 'upper\n', 'docs/a.md': 'lower\n', 'docs/b.md': 'b\n' };
  remote.commit('refs/heads/main', files, remote.main);
  return remote;
}

/** Slipway's lock in a git directory is a symbolic link, which exFAT lacks. So that directory is on another disk. */
function checkoutOnDisk(remote: Remote): string {
  const path = join(disk, basename(site.path('checkout')));
  git('/', 'clone', '--quiet', '--config=core.ignoreCase=true', `--separate-git-dir=${site.path()}`, remote.path, path);
  return path;
}

test('names that differ only in case are no change, and an edit goes to the name that the disk has', async () => {
  const remote = collidingRemote();
  const { launch, result, branch } = await finished(site, { repo: remote.path }, 'echo edited >a.txt');
  expect(readdirSync(result.workspace ?? '').filter((name) => /readme/i.test(name))).toEqual(['readme.md']);
  expect([result.snapshot?.files, result.warnings]).toEqual([[{ path: 'a.txt', status: 'modified' }], []]);

  await edit(launch, 'echo more >>readme.md');
  expect((await launch.push()).warnings).toEqual([]);
  expect(remote.git('diff', '--name-status', 'main', branch)).toBe('M\ta.txt\nM\treadme.md');
  expect(remote.git('show', `${branch}:readme.md`)).toBe('lower case\nmore');
});

test("a launch from a checkout's uncommitted work does not take such names for changes", async () => {
  const remote = collidingRemote();
  const repo = checkoutOnDisk(remote);
  const { result } = await finished(site, { repo, executor: 'worktree', dirty: true }, 'true');
  expect(git(result.snapshot?.repo, 'rev-parse', `${result.snapshot?.commit}^{tree}`)).toBe(
    remote.git('rev-parse', 'main^{tree}'),
  );
});

test('a rename that only changes case is delivered', async () => {
  const remote = site.remote();
  const { launch, branch } = await finished(site, { repo: remote.path }, 'git mv a.txt b.txt; git mv b.txt A.txt');
  await launch.push();
  expect(remote.git('ls-tree', '--name-only', branch)).toBe('.gitignore\nA.txt\nREADME.md');
});

test('work is applied to a checkout that has names which differ only in case, and changes neither', async () => {
  const remote = collidingRemote();
  const into = checkoutOnDisk(remote);
  const { launch } = await finished(site, { repo: remote.path }, 'echo edited >a.txt');
  await launch.apply({ into });
  expect(git(into, 'diff', '--name-only', 'origin/main', 'HEAD')).toBe('a.txt');
});

test('branches whose names differ only in case fail no launch, and each gives its own commit', async () => {
  const remote = site.remote();
  const repo = remote.path;
  const tipOf = async (branch?: string) => {
    const { failure, head } = await site.run({ repo, branch });
    return failure ?? head;
  };
  const push = (branch: string, parent = remote.main) =>
    remote.commit(`refs/heads/${branch}`, { 'a.txt': branch }, parent);
  const [upper, lower] = [push('Fix'), push('fix')];
  expect([await tipOf(), await tipOf('Fix'), await tipOf('fix')]).toEqual([remote.main, upper, lower]);
  const newer = push('fix', lower);
  expect([await tipOf('fix'), await tipOf('Fix')]).toEqual([newer, upper]);
});
