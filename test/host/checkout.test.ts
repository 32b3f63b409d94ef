import { existsSync } from 'node:fs';
import { basename } from 'node:path';
import { expect, test } from '@jest/globals';
import type { Result } from '../../client/index.ts';
import { ACROSS_MACHINES, describeOn, testOn } from '../support/executors.ts';
import { git } from '../support/git.ts';
import { startForge } from '../support/forge.ts';
import { sh, useInProcessSite, useSite } from '../support/site.ts';
import { until } from '../support/wait.ts';

const site = useInProcessSite();
/** For the tests of a launch's history. */
const temporalSite = useSite();

describeOn(ACROSS_MACHINES)('a checkout on $executor', (subject) => {
  const localTest = testOn(subject, ['local']);
  function expectCheckout(result: Result, { branch, head, base }: { branch: string; head: string; base: string }) {
    const name = subject.branch(result.id, branch);
    expect(result.failure).toBeUndefined();
    expect(result).toMatchObject({ state: 'completed', branch: name, head, base: { branch: 'main', commit: base } });
    expect(git(result.workspace, 'symbolic-ref', 'HEAD')).toBe(`refs/heads/${name}`);
    expect(git(result.workspace, 'rev-parse', 'HEAD', result.base?.ref ?? '')).toBe(`${head}\n${base}`);
    expect(git(result.workspace, 'status', '--porcelain')).toBe('');
  }
  const on = (remote: Parameters<typeof subject.on>[1]) => ({ ...subject.on(site, remote), base: 'main' });

  test("a fork's pull request comes from its pull ref, and never from a branch of the same name", async () => {
    const remote = site.remote();
    remote.commit('refs/heads/fix', { 'unrelated.txt': '' }, remote.main);
    const result = await site.run({ ...on(remote), pr: 7, branch: 'fix' });
    expectCheckout(result, { branch: 'fix', head: remote.pr, base: remote.main });
    expect(git(result.workspace, 'diff', '--name-only', 'origin/main...HEAD')).toBe('fork.txt');
    expect(git(result.workspace, 'for-each-ref', '--format=%(refname)', '--points-at', remote.pr)).toContain(
      'refs/slipway/',
    );
  });

  localTest("a fork's branch may be called main", async () => {
    const remote = site.remote();
    expectCheckout(await site.run({ ...on(remote), pr: 7, branch: 'main' }), {
      branch: 'main',
      head: remote.pr,
      base: remote.main,
    });
  });

  localTest('a pull request of the same repository is on pr-N', async () => {
    const remote = site.remote();
    const head = remote.commit('refs/heads/feature', { 'f.txt': '' }, remote.main);
    remote.git('update-ref', 'refs/pull/70/head', head);
    expectCheckout(await site.run({ ...on(remote), pr: 70 }), { branch: 'pr-70', head, base: remote.main });
  });

  localTest('a merge request is found under its own ref, and `forge` decides where both exist', async () => {
    const remote = site.remote();
    const alone = remote.commit('refs/merge-requests/3/head', { 'm.txt': '3' }, remote.main);
    const beside = remote.commit('refs/merge-requests/7/head', { 'm.txt': '7' }, remote.main);
    const target = on(remote);
    expectCheckout(await site.run({ ...target, pr: 3 }), { branch: 'pr-3', head: alone, base: remote.main });
    expect((await site.run({ ...target, pr: 7, forge: 'gitlab' })).head).toBe(beside);
    expect((await site.run({ ...target, pr: 7 })).head).toBe(remote.pr);
  });

  localTest('a branch is the branch, and never a tag of its name', async () => {
    const remote = site.remote();
    const target = on(remote);
    const head = remote.commit('refs/heads/v1', { 'b.txt': '' }, remote.main);
    for (const tag of ['v1', 'only-a-tag', 'refs/heads/only-a-tag'])
      remote.git('update-ref', `refs/tags/${tag}`, remote.root);
    expectCheckout(await site.run({ ...target, branch: 'v1' }), { branch: 'v1', head, base: remote.main });
    expect((await site.run({ ...target, branch: 'only-a-tag' })).failure?.code).toBe('REF_NOT_FOUND');
  });

  localTest.each(['$(touch${IFS}x);`id`&|>"\'', 'größe/機能-🚀', '1.10', '{{repository.name}}'])(
    'the branch %s is data',
    async (branch) => {
      const remote = site.remote();
      const head = remote.commit(`refs/heads/${branch}`, { 'b.txt': '' }, remote.main);
      expectCheckout(await site.run({ ...on(remote), branch }), { branch, head, base: remote.main });
    },
  );

  localTest(
    'with no selection, the launch has a branch of its own at the base, whatever labels and variables say',
    async () => {
      const remote = site.remote();
      const result = await site.run({ ...on(remote), labels: { pr: '7', branch: 'x' }, env: { PR: '7', BRANCH: 'x' } });
      expectCheckout(result, { branch: `slipway/${result.id}`, head: remote.main, base: remote.main });
    },
  );

  test('a missing ref fails once, and neither setup nor the agent runs', async () => {
    const ran = temporalSite.path();
    const result = await temporalSite.run({
      ...on(temporalSite.remote()),
      pr: 8,
      setup: `touch '${ran}'`,
      agent: sh(`touch '${ran}'`),
    });
    expect(result).toMatchObject({
      state: 'failed',
      failure: { code: 'REF_NOT_FOUND', step: 'fetchRef' },
      workspaceRemoved: true,
    });
    expect(result.failure?.message).toContain('refs/pull/8/head');
    expect(await temporalSite.activityNames(result.id)).toEqual([
      'pickHost',
      'provision',
      'clone',
      'fetchRef',
      'failLaunch',
    ]);
    expect([ran, result.workspace ?? '/'].filter(existsSync)).toEqual([]);
  });

  test('a ref that is missing, then behind, then there, is waited for within the one attempt', async () => {
    const remote = temporalSite.remote();
    const head = remote.commit('refs/hidden/late', { 'late.txt': '' }, remote.main);
    const target = on(remote);
    const launch = await temporalSite.start({ ...target, pr: 9, expectSha: head, timeouts: { ref: '60s' } });
    for await (const { step } of launch.watch()) if (step === 'fetchRef') break;
    remote.git('update-ref', 'refs/pull/9/head', remote.pr);
    const fetchedInto = subject.executor === 'worktree' ? target.repo : (await launch.status()).workspace;
    await until(() => git(fetchedInto, 'for-each-ref', 'refs/slipway/pull/9'));
    remote.git('update-ref', 'refs/pull/9/head', head);
    expectCheckout(await launch.result(), { branch: 'pr-9', head, base: remote.main });
    expect((await temporalSite.activityNames(launch.id)).filter((name) => name === 'fetchRef')).toHaveLength(1);
  });

  localTest('a ref that never comes fails when the wait is over', async () => {
    const { failure, steps } = await site.run({ ...on(site.remote()), pr: 9, timeouts: { ref: '300ms' } });
    expect(failure).toMatchObject({ code: 'REF_NOT_FOUND', message: expect.stringContaining('within 300ms') });
    expect(steps.find(({ name }) => name === 'fetchRef')?.ms).toBeGreaterThanOrEqual(300);
  });

  test('a force-push, and then a deletion, show through what earlier launches fetched', async () => {
    const remote = site.remote();
    const target = on(remote);
    expect((await site.run({ ...target, pr: 7, expectSha: remote.pr.slice(0, 8).toUpperCase() })).head).toBe(remote.pr);

    const pushed = remote.commit('refs/pull/7/head', { 'fork.txt': 'rewritten\n' }, remote.root);
    expectCheckout(await site.run({ ...target, pr: 7 }), { branch: 'pr-7', head: pushed, base: remote.main });
    const { failure } = await site.run({ ...target, pr: 7, expectSha: remote.pr });
    expect(failure).toMatchObject({
      code: 'HEAD_MISMATCH',
      message: `Expected ${remote.pr}, but pull request #7 is at ${pushed}.`,
    });

    remote.git('update-ref', '-d', 'refs/pull/7/head');
    expect((await site.run({ ...target, pr: 7 })).failure?.code).toBe('REF_NOT_FOUND');
  });

  localTest('a missing base fails, and does not fall back to a default', async () => {
    const result = await site.run({ ...on(site.remote()), base: 'mian', defaultBranch: 'main', pr: 7 });
    expect(result.failure).toMatchObject({ code: 'BASE_NOT_FOUND', message: expect.stringContaining('"mian"') });
  });

  localTest('the base is `base`, else `defaultBranch`', async () => {
    const remote = site.remote();
    const target = on(remote);
    const release = remote.commit('refs/heads/release/1', { 'r.txt': '' }, remote.root);
    const base = { ref: 'origin/release/1', branch: 'release/1', commit: release };
    expect(
      (await site.run({ ...target, pr: 7, base: 'refs/remotes/origin/release/1', defaultBranch: 'main' })).base,
    ).toEqual(base);
    expect(await site.run({ ...target, base: '', defaultBranch: 'release/1' })).toMatchObject({ base, head: release });
  });

  localTest('a setup script that moves HEAD fails the second proof, and the agent does not start', async () => {
    const target = on(temporalSite.remote());
    for (const setup of ['git commit --quiet --allow-empty -m moved', 'git switch --quiet --detach']) {
      const result = await temporalSite.run({ ...target, pr: 7, setup });
      expect(result.failure).toMatchObject({ code: 'HEAD_MISMATCH', step: 'verifyHead' });
      expect((await temporalSite.activityNames(result.id)).slice(-4)).toEqual([
        'verifyHead',
        'runSetup',
        'verifyHead',
        'failLaunch',
      ]);
    }
  });

  localTest('a pull request has nowhere to push to', async () => {
    const remote = site.remote();
    const before = remote.git('for-each-ref');
    const result = await site.run({
      ...on(remote),
      pr: 7,
      agent: sh('! git push && ! git push origin HEAD:refs/heads/x'),
    });
    expect(result.state).toBe('completed');
    expect(remote.git('for-each-ref')).toBe(before);
  });

  test('submodules are checked out recursively, unless the request says not to', async () => {
    const [inner, outer, remote] = [site.remote(), site.remote(), site.remote()];
    const declare = (path: string, url: string) => `[submodule "${path}"]\n\tpath = ${path}\n\turl = ${url}\n`;
    // No branch leads to this commit, so it has to be fetched by its id.
    const middle = outer.commit('refs/pull/1/head', {
      '.gitmodules': declare('in', `../${basename(inner.path)}`),
      in: { submodule: inner.root },
    });
    const url = `../${basename(outer.path)}`;
    remote.commit(
      'refs/pull/8/head',
      { '.gitmodules': declare('lib/out', url), 'lib/out': { submodule: middle } },
      remote.main,
    );
    const refused = await site.run({ ...on(remote), pr: 8 });
    const forge = await startForge(site.remotes);
    const target = { ...on({ ...remote, url: `${forge.url}/${basename(remote.path)}` }), pr: 8 };
    expect(refused.failure).toMatchObject({
      code: 'SUBMODULE_FAILED',
      message: expect.stringContaining("transport 'file' not allowed"),
    });

    const whole = await site.run({ ...target, agent: sh('cat lib/out/in/README.md; git status --porcelain') });
    expect(whole.failure).toBeUndefined();
    expect(await site.log(whole.id)).toBe('one\n');
    expect(git(whole.workspace, 'submodule', 'status', '--recursive')).toMatch(
      new RegExp(`^ ${middle} lib/out .*\n ${inner.root} lib/out/in `),
    );

    const bare = await site.run({ ...target, submodules: false, agent: sh('ls -A lib/out') });
    expect([bare.state, await site.log(bare.id)]).toEqual(['completed', '']);
    forge.close();
  });
});
