import { existsSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { cloneWith, launchThatRan } from '../support/checkouts.ts';
import { startForge } from '../support/forge.ts';
import { git, writeFiles } from '../support/git.ts';
import { useInProcessSite } from '../support/site.ts';

const site = useInProcessSite({
  config() {
    writeFiles(site.root, {
      'user/.gitconfig': '[user]\nname = Test\nemail = test@example.com\n[protocol "file"]\nallow = always\n',
    });
    return { worktrees: { root: '~/trees' } };
  },
});

describe.each(['local', 'worktree'])('a checkout as the repository, on %s', (executor) => {
  test("gets a relative submodule from beside the checkout's own remote", async () => {
    const [remote, library] = [site.remote(), site.remote()];
    const gitmodules = `[submodule "lib"]\npath = lib\nurl = ../${basename(library.path)}\n`;
    remote.commit('refs/heads/main', { '.gitmodules': gitmodules, lib: { submodule: library.main } }, remote.main);
    const { failure, workspace } = await site.run({ repo: cloneWith(remote, site.path()), executor });
    expect(failure).toBeUndefined();
    expect(git(`${workspace}/lib`, 'rev-parse', 'HEAD')).toBe(library.main);
  });

  test("uses the login in that remote's URL for such a submodule", async () => {
    const [remote, library] = [site.remote(), site.remote()];
    const gitmodules = `[submodule "lib"]\npath = lib\nurl = ../${basename(library.path)}\n`;
    remote.commit('refs/heads/main', { '.gitmodules': gitmodules, lib: { submodule: library.main } }, remote.main);
    const forge = Object.assign(await startForge(site.remotes), { login: 'me:the-password' });
    const repo = cloneWith(remote, site.path(), {
      'remote.origin.url': `http://${forge.login}@${forge.host}/${basename(remote.path)}`,
    });
    expect((await site.run({ repo, executor }).finally(forge.close)).failure).toBeUndefined();
  });

  test('gets a pull request and a branch that only that remote has', async () => {
    const remote = site.remote();
    const repo = cloneWith(remote, site.path());
    const later = remote.commit('refs/heads/later', { 'later.txt': '' }, remote.main);
    const results = [await site.run({ repo, executor, pr: 7 }), await site.run({ repo, executor, branch: 'later' })];
    expect(results.map(({ head, failure }) => failure ?? head)).toEqual([remote.pr, later]);
  });

  test('works from a partial clone', async () => {
    const [remote, repo] = [site.remote(), site.path()];
    remote.git('config', 'uploadpack.allowFilter', 'true');
    git('/', 'clone', '--quiet', '--filter=blob:none', `file://${remote.path}`, repo);
    const launch = await launchThatRan(site, { repo, executor, pr: 7 }, 'cat README.md');
    expect(await site.log(launch.id)).toBe('one\n');
  });

  test('works from a bare repository in a folder, with no warning of uncommitted work', async () => {
    const [remote, repo] = [site.remote(), site.path()];
    git('/', 'clone', '--quiet', '--bare', remote.path, join(repo, '.bare'));
    writeFiles(repo, { '.git': 'gitdir: ./.bare\n' });
    expect(await site.run({ repo, executor })).toMatchObject({ state: 'completed', head: remote.main, warnings: [] });
  });

  test('starts no filter that its configuration names', async () => {
    const [remote, mark] = [site.remote(), site.path()];
    remote.commit('refs/heads/main', { '.gitattributes': 'a.txt filter=own\nREADME.md filter=lfs\n' }, remote.main);
    const repo = cloneWith(remote, site.path(), {
      'filter.own.smudge': `touch '${mark}'; cat`,
      'filter.lfs.process': 'no-git-lfs filter-process',
      'filter.lfs.required': 'true',
    });
    const { failure, workspace = '' } = await site.run({ repo, executor, lfs: false });
    expect([failure, existsSync(mark), readFileSync(join(workspace, 'README.md'), 'utf8')]).toEqual([
      undefined,
      false,
      'two\n',
    ]);
  });

  test('copes with a branch of origin that has become a folder of branches', async () => {
    const remote = site.remote();
    remote.commit('refs/heads/fix', { 'old.txt': '' }, remote.main);
    const repo = cloneWith(remote, site.path());
    remote.git('branch', '--delete', '--force', 'fix');
    const head = remote.commit('refs/heads/fix/one', { 'new.txt': '' }, remote.main);
    expect(await site.run({ repo, executor, branch: 'fix/one' })).toMatchObject({ state: 'completed', head });
  });
});

test('with worktrees.root, a worktree is made there, and is applied, resumed and removed as any other', async () => {
  const repo = cloneWith(site.remote(), site.path());
  const launch = await launchThatRan(site, { repo, executor: 'worktree' });
  const { workspace = '' } = await (await launch.resume()).result();
  expect([workspace.startsWith(`${site.env.HOME}/trees/`), existsSync(join(repo, '.slipway/worktrees'))]).toEqual([
    true,
    false,
  ]);
  await launch.apply();
  await launch.rm();
  expect([existsSync(workspace), git(repo, 'show', 'HEAD:new.txt')]).toEqual([false, 'new']);
});
