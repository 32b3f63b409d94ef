import { existsSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { git } from '../support/git.ts';
import { sh, useInProcessSite } from '../support/site.ts';

const site = useInProcessSite();

const STYLES = {
  'init and fetch': `#!/bin/sh
set -eu
# It's saved like this, {{repository.setup_script}} in a comment and all.
git init --quiet {{workspace.path}}
cd {{workspace.path}}
git remote add origin {{repository.clone_url}}
git fetch --quiet --depth 1 origin {{repository.branch}}
git checkout --quiet -B {{repository.branch}} FETCH_HEAD
{{repository.setup_script}}
`,
  'shallow clone': `git clone --quiet --depth 1 --branch {{repository.branch}} {{repository.clone_url}} {{workspace.path}}
cd {{workspace.path}}
{{repository.setup_script}}
`,
};
const CLONE = 'git clone --quiet {{repository.clone_url}} .';

describe.each(Object.entries(STYLES))('a prepare script in the %s style', (_, prepare) => {
  test('has the pull request fetched and proved before setup, with origin/main as the base', async () => {
    const remote = site.remote();
    const setup = 'git rev-parse HEAD; echo "$SLIPWAY_HEAD $SLIPWAY_BASE"';
    const agent = sh('git diff --name-only origin/main...HEAD');
    const result = await site.run({ repo: `file://${remote.path}`, pr: 7, base: 'origin/main', prepare, setup, agent });
    expect(result).toMatchObject({
      state: 'completed',
      branch: 'pr-7',
      head: remote.pr,
      base: { commit: remote.main },
    });
    expect(await site.log(result.id)).toBe(`${remote.pr}\n${remote.pr} origin/main\nfork.txt\n`);
    expect(result.steps.map(({ name }) => name).slice(2, 7)).toEqual([
      'clone',
      'fetchRef',
      'verifyHead',
      'runSetup',
      'verifyHead',
    ]);
  });

  test('that made a branch of the same name at another commit is a conflict, and the branch stays', async () => {
    const [remote, ran] = [site.remote(), site.path()];
    const result = await site.run({
      repo: `file://${remote.path}`,
      pr: 7,
      branch: 'main',
      prepare,
      setup: `touch '${ran}'`,
    });
    expect(result.failure).toMatchObject({ code: 'BRANCH_CONFLICT', step: 'fetchRef' });
    expect([git(result.workspace, 'rev-parse', 'refs/heads/main'), existsSync(ran)]).toEqual([remote.main, false]);

    await expect(site.slipway.get(result.id).resume()).rejects.toMatchObject({ code: 'WORKSPACE_CONFLICT' });
    expect(git(result.workspace, 'rev-parse', 'refs/heads/main')).toBe(remote.main);
  });

  test('works for the branch that it checked out itself', async () => {
    const remote = site.remote();
    expect(await site.run({ repo: `file://${remote.path}`, branch: 'main', prepare })).toMatchObject({
      state: 'completed',
      head: remote.main,
    });
  });
});

describe('a prepare script', () => {
  test('passes its folder and variables to the setup script, and goes on after it', async () => {
    const prepare = `${CLONE}\nmkdir sub; cd sub; plain=1; export exported=2\n{{repository.setup_script}}\necho after`;
    const result = await site.run({
      repo: site.remote().path,
      pr: 7,
      prepare,
      setup: 'echo "${PWD##*/} $plain $exported"; exit 0',
    });
    expect(await site.log(result.id)).toBe('sub 1 2\nafter\n');
  });

  test('ends with the setup script when that fails, even without `set -e`', async () => {
    const prepare = `#!/bin/sh\n${CLONE}\n{{repository.setup_script}}\necho after`;
    const { failure } = await site.run({ repo: site.remote().path, prepare, setup: 'echo first; false; echo second' });
    expect(failure).toMatchObject({ code: 'SETUP_FAILED', step: 'runSetup', output: 'first' });
  });

  test('cannot hide a failed setup script in a pipeline, nor break its gate with a descriptor of its own', async () => {
    const prepare = `exec 9>/dev/null\n{ ${CLONE}\n{{repository.setup_script}}\n} 2>&1 | cat`;
    const { failure } = await site.run({ repo: site.remote().path, prepare, setup: 'exit 7' });
    expect(failure).toMatchObject({ code: 'SETUP_FAILED', message: 'The setup script exited with status 7.' });
  });

  test.each(['blob:none', 'tree:0'])('may make a partial clone, with %s', async (filter) => {
    const remote = site.remote();
    remote.git('config', 'uploadpack.allowFilter', 'true');
    const prepare = `git clone --quiet --filter=${filter} {{repository.clone_url}} .`;
    const result = await site.run({
      repo: `file://${remote.path}`,
      pr: 7,
      prepare,
      agent: sh('cat fork.txt README.md; touch new'),
    });
    expect([result.failure, result.snapshot?.fileCount, await site.log(result.id)]).toEqual([
      undefined,
      1,
      'from a fork\none\n',
    ]);
  });

  test('is resumed at the recorded commit after its branch has moved, and lends the setup script its shell', async () => {
    const remote = site.remote();
    const prepare = `#!/usr/bin/env bash\n${STYLES['shallow clone']}`;
    const launch = await site.start({ repo: `file://${remote.path}`, branch: 'main', prepare, setup: 'false' });
    await launch.result();
    remote.commit('refs/heads/main', { moved: '' }, remote.main);
    for (const run of [2, 3]) {
      expect(await (await launch.resume({ setup: '[[ ! -e moved ]]' })).result()).toMatchObject({
        run,
        state: 'completed',
        head: remote.main,
      });
    }
  });

  test('that failed leaves its folder to be set aside by a resume, not wiped', async () => {
    const launch = await site.start({ repo: site.remote().path, keep: 'always', prepare: 'touch mine; false' });
    await launch.result();
    const { state, warnings } = await (await launch.resume({ prepare: CLONE })).result();
    expect([state, existsSync(`${/moved to (.*)\.$/.exec(warnings.join())?.[1]}/mine`)]).toEqual(['completed', true]);
  });

  test('without the placeholder runs to its end, and then the selection is checked out and set up', async () => {
    const remote = site.remote();
    const result = await site.run({
      repo: remote.path,
      pr: 7,
      prepare: `${CLONE}; git rev-parse HEAD`,
      setup: 'git rev-parse HEAD',
    });
    expect(await site.log(result.id)).toBe(`${remote.main}\n${remote.pr}\n`);
  });

  test("may have made the launch's own branch, which is then used", async () => {
    const remote = site.remote();
    const result = await site.run({ repo: remote.path, prepare: `${CLONE}; git branch {{worktree.branch}} HEAD~` });
    expect(result).toMatchObject({ state: 'completed', head: remote.root, base: { commit: remote.main } });
  });

  test('has its shallow clone deepened until the merge base is the true one', async () => {
    const remote = site.remote();
    const extend = (tip: string, count: number): string =>
      count === 0 ? tip : extend(remote.commit('refs/heads/main', { n: `${tip}\n` }, tip), count - 1);
    const fork = extend(remote.main, 2);
    remote.commit('refs/pull/8/head', { 'fork.txt': '' }, fork);
    // By its short way back the base reaches an older common commit, well before its long way reaches the true one.
    remote.commit('refs/heads/main', {}, extend(fork, 55), remote.root);
    const result = await site.run({ repo: `file://${remote.path}`, pr: 8, prepare: STYLES['shallow clone'] });
    expect(git(result.workspace, 'merge-base', 'origin/main', 'HEAD')).toBe(fork);
  });

  test.each([
    ['fails', 'echo no network; exit 7', 'exited with status 7'],
    ['makes no repository', 'touch file', 'made no git repository'],
    ['makes one without an origin', 'git init --quiet', 'no remote named origin'],
    [
      'makes one of another remote',
      'git init --quiet; git remote add origin https://me:pw@forge.invalid/o.git',
      'whose origin is https://forge.invalid/o.git',
    ],
    ['ends before its gate', `${CLONE}\nexit 0\n{{repository.setup_script}}`, 'ended before it reached'],
    ['outlasts its deadline', 'sleep 600', 'still running after 3s'],
  ])('that %s is CLONE_FAILED, with the cause', async (_, prepare, cause) => {
    const { failure } = await site.run({ repo: site.remote().path, pr: 7, prepare, timeouts: { setup: '3s' } });
    expect(failure).toMatchObject({ code: 'CLONE_FAILED', step: 'clone', message: expect.stringContaining(cause) });
  });

  test('never passes its gate when the checkout fails', async () => {
    const ran = site.path();
    const prepare = `#!/bin/sh\ntrap '' TERM\n${CLONE}\n{{repository.setup_script}}\ntouch '${ran}'`;
    expect((await site.run({ repo: site.remote().path, pr: 8, prepare, setup: `touch '${ran}'` })).failure?.code).toBe(
      'REF_NOT_FOUND',
    );
    expect(existsSync(ran)).toBe(false);
  });
});
