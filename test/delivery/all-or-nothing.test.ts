import { readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { cloneWith, filesOf, launchThatRan } from '../support/checkouts.ts';
import { busyCheckout, git, stateOf, writeFiles } from '../support/git.ts';
import { useInProcessSite } from '../support/site.ts';

const site = useInProcessSite();

test('a held index.lock is named and left alone, and does not hold up --uncommitted', async () => {
  const repo = cloneWith(site.remote(), site.path());
  const launch = await launchThatRan(site, { repo });
  const lock = join(repo, '.git/index.lock');
  writeFileSync(lock, "another git's");
  const before = [stateOf(repo), filesOf(repo)];
  await expect(launch.apply()).rejects.toMatchObject({ code: 'APPLY_FAILED', message: expect.stringContaining(lock) });
  expect([stateOf(repo), filesOf(repo)]).toEqual(before);
  expect((await launch.apply({ uncommitted: true })).fileCount).toBe(1);
  expect(readFileSync(lock, 'utf8')).toBe("another git's");
});

test('an apply that fails after all files are written puts each kind of change back', async () => {
  const remote = site.remote();
  const files = { 'folder/c': 'c\n', 'moved/c': 'c\n', file: 'f\n', 'run.sh': ':\n', same: 'old\n', 'z/c': 'c\n' };
  remote.commit('refs/heads/main', files, remote.main);
  const repo = cloneWith(remote, site.path());
  git(repo, 'rm', '-rq', 'moved');
  // With this link, `moved/c` is a name for `z/c` until the apply makes `moved` a folder.
  symlinkSync('z', join(repo, 'moved'));
  git(repo, 'add', 'moved');
  git(repo, 'commit', '--quiet', '--message', 'Link');
  const launch = await launchThatRan(
    site,
    { repo },
    `echo b >a.txt; chmod +x run.sh; echo new >same; mkdir -p new/deep; touch new/deep/n
    rm -r folder file moved; ln -s z folder; mkdir file moved; echo c >file/c; echo c >moved/c`,
  );
  // The user has staged one of the changes already.
  writeFiles(busyCheckout(repo), { same: 'new\n' });
  git(repo, 'add', 'same');
  const lock = join(repo, '.git/refs/heads/main.lock');
  writeFileSync(lock, '');
  const look = () => [{ ...stateOf(repo), diff: git(repo, '--no-optional-locks', 'diff') }, filesOf(repo)];
  const [before, inGitDir] = [look(), readdirSync(join(repo, '.git'))];
  await expect(launch.apply()).rejects.toMatchObject({
    code: 'APPLY_FAILED',
    message: expect.stringMatching(/main\.lock.*Nothing was changed/),
  });
  expect(look()).toEqual(before);

  rmSync(lock);
  await launch.apply();
  expect(git(repo, 'status', '--porcelain')).toBe(' M README.md\nA  staged.txt\n?? untracked.txt');
  expect(readdirSync(join(repo, '.git')).filter((name) => !inGitDir.includes(name) && /index/.test(name))).toEqual([]);
});
