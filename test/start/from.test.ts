import { existsSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { changesBetween, cloneAt, launchScript, pathsOf, resumeScript } from '../support/branches.ts';
import { ACROSS_MACHINES, describeOn } from '../support/executors.ts';
import { git, writeFiles } from '../support/git.ts';
import { PARROT } from '../support/programs.ts';
import { sh, useInProcessSite } from '../support/site.ts';
import { awaitFile, until } from '../support/wait.ts';

const site = useInProcessSite({
  env: { DEPLOY_TOKEN: 'a-deploy-token' },
  config: () => ({ agents: PARROT, secrets: ['DEPLOY_TOKEN'] }),
});

describeOn(ACROSS_MACHINES)('starting from a launch on $executor', ({ on, executor }) => {
  test('gives its head and files after a force push and its removal, and delivers both parts of the work', async () => {
    const remote = site.remote();
    const head = remote.commit('refs/heads/main', { 'gone.txt': '' }, remote.main);
    const draft = { ...on(site, remote), base: 'origin/main', setup: 'echo lock >lock.txt', outputs: ['notes.txt'] };
    const first = await launchScript(site, draft, 'echo one >one.txt; rm a.txt; touch notes.txt');
    remote.git('update-ref', 'refs/heads/main', remote.main);

    const second = await site.start({ from: first.id, agent: sh('git status --short; echo two >two.txt') });
    expect(await second.result()).toMatchObject({
      state: 'completed',
      from: first.id,
      repo: draft.repo,
      head,
      executor,
    });
    expect(await site.log(second.id)).toBe('D  a.txt\nA  lock.txt\nA  notes.txt\nA  one.txt\n');
    await first.rm({ force: true });
    const { commit = '' } = await second.push({ agentOnly: true });
    expect(changesBetween(remote.path, head, commit)).toEqual(['D a.txt', 'A one.txt', 'A two.txt']);
  });

  test('a rerun has the same request and commit, also after a force push', async () => {
    const remote = site.remote();
    const draft = { ...on(site, remote), pr: 7, env: { WORD: 'first' }, labels: { a: 'b' } };
    const first = await launchScript(site, draft, 'echo $WORD $(git rev-parse HEAD) $(git status --short); touch work');
    remote.commit('refs/pull/7/head', { 'other.txt': '' }, remote.main);
    remote.git('gc', '--quiet', '--prune=now');
    const again = await first.rerun({ env: { WORD: 'second' } });
    expect(await again.result()).toMatchObject({ state: 'completed', rerunOf: first.id, pr: 7, labels: { a: 'b' } });
    expect(await site.log(again.id)).toBe(`second ${remote.pr}\n`);
  });
});

test("a launch from a pull request's is as untrusted, and as read-only", async () => {
  const source = await launchScript(site, { repo: site.remote().path, pr: 7 }, 'touch work');
  const derived = await site.start({ from: source.id, agent: sh('echo "$HOME"') });
  expect(await derived.result()).toMatchObject({ state: 'completed', pr: 7 });
  expect(await site.log(derived.id)).toBe(`${site.home.launch(derived.id)}/home\n`);
  await expect(derived.push({ branch: 'other' })).rejects.toMatchObject({ code: 'PUSH_REFUSED' });
  for (const fields of [
    { trusted: true },
    { secrets: ['DEPLOY_TOKEN'] },
    { companions: { a: { repo: '/r' } } },
    { repo: '/other' },
  ]) {
    const { failure } = await site.run({ from: derived.id, ...fields });
    expect(failure).toMatchObject({ code: 'INVALID_REQUEST', field: Object.keys(fields)[0] });
  }
});

test('a source that is missing or running leaves the id free, and one with no snapshot says so', async () => {
  const [repo, id, go] = [site.remote().path, site.id(), site.path()];
  expect((await site.run({ id, from: 'missing' })).failure?.code).toBe('LAUNCH_NOT_FOUND');
  const source = await site.start({ repo, agent: sh(awaitFile(go)) });
  await source.started();
  expect((await site.run({ id, from: source.id })).failure?.code).toBe('LAUNCH_RUNNING');
  writeFileSync(go, '');
  await source.result();
  expect((await site.run({ id, from: source.id })).state).toBe('completed');
  expect((await site.start({ id, from: source.id })).isNew).toBe(false);
  expect((await site.run({ from: source.id, expectSha: 'abcdef1' })).failure?.code).toBe('HEAD_MISMATCH');
  const failed = await site.run({ repo, setup: 'false' });
  expect((await site.run({ from: failed.id })).failure).toMatchObject({ code: 'NO_SNAPSHOT', step: 'provision' });
});

test('what the source has pushed or applied is not delivered twice, and its protected paths stay protected', async () => {
  const remote = site.remote();
  remote.git('branch', 'fix', remote.main);
  const into = cloneAt(site, remote, remote.main);
  const source = await launchScript(site, { repo: remote.path, branch: 'fix', protect: ['ci'] }, 'echo one >a.txt');
  await source.push();
  await source.apply({ into });
  const derived = await launchScript(site, { from: source.id }, 'echo two >a.txt');
  expect(await derived.push()).toMatchObject({ branch: 'fix', fileCount: 1 });
  await derived.apply({ into });
  expect([remote.git('show', 'fix:a.txt'), git(into, 'show', 'HEAD:a.txt')]).toEqual(['two', 'two']);
  await resumeScript(derived, 'touch ci');
  await expect(derived.push()).rejects.toMatchObject({ code: 'UNSAFE_WORK' });
});

test("the source's snapshot outlives a gc of it, for a recreated workspace and for a rerun, whose agent is told", async () => {
  const source = await launchScript(site, { repo: site.remote().path }, 'touch one.txt');
  const agent = { name: 'parrot', prompt: 'Review' };
  const derived = await site.start({ from: source.id, agent, setup: 'test -z "$FAILS"', env: { FAILS: '1' } });
  expect((await derived.result()).workspaceRemoved).toBe(true);
  await source.rm({ force: true });
  const { snapshot } = await (await derived.resume({ env: { FAILS: '', SCRIPT: 'touch two.txt' } })).result();
  const store = snapshot?.repo;
  git(
    store,
    'update-ref',
    '-d',
    git(store, 'for-each-ref', '--format=%(refname)', `refs/slipway/snapshots/${source.id}`),
  );
  git(store, 'gc', '--quiet', '--prune=now');
  expect(pathsOf(snapshot ?? { files: [] })).toEqual(['one.txt', 'two.txt']);
  const again = await derived.rerun({ env: { FAILS: '' } });
  expect((await again.result()).snapshot?.files).toEqual([{ path: 'one.txt', status: 'added' }]);
  expect(await site.log(again.id)).toContain('uncommitted work from an earlier launch');
});

test("a launch from a worktree of uncommitted work does not publish the user's files", async () => {
  const remote = site.remote();
  const repo = cloneAt(site, remote, remote.main);
  writeFiles(repo, { 'private.txt': 'mine' });
  const source = await launchScript(site, { repo, executor: 'worktree', dirty: true }, 'touch one.txt');
  const derived = await launchScript(site, { from: source.id }, 'test -e private.txt; touch two.txt');
  const { commit = '' } = await derived.push();
  expect(changesBetween(remote.path, remote.main, commit)).toEqual(['A one.txt', 'A two.txt']);
});

test('a rerun that selects something else is not pinned or trusted, and `rerunOf` cannot pass a commit off as another', async () => {
  const remote = site.remote();
  const first = await launchScript(site, { repo: remote.path, pr: 7, trusted: true, expectSha: remote.pr }, 'true');
  const other = await (await first.rerun({ branch: 'main' })).result();
  expect([other.head, other.pr, other.rerunOf]).toEqual([remote.main, undefined, undefined]);
  const older = await (await first.rerun({ commit: remote.root })).result();
  expect([older.head, older.pr]).toEqual([remote.root, 7]);
  const dev = remote.commit('refs/heads/dev', {}, remote.root);
  const plain = await launchScript(site, { repo: remote.path }, 'true');
  expect((await (await plain.rerun({ base: 'dev' })).result()).head).toBe(dev);
  const { failure } = await site.run({ repo: remote.path, rerunOf: first.id });
  expect(failure).toMatchObject({ code: 'INVALID_REQUEST', field: 'pr' });
});

describe('on a full host', () => {
  const full = useInProcessSite({ config: () => ({ maxLaunches: 1 }) });

  test('a launch from another waits there for a slot', async () => {
    const [repo, go, mark] = [full.remote().path, full.path(), full.path()];
    const source = await launchScript(full, { repo }, 'true');
    await (await full.start({ from: source.id, agent: sh(awaitFile(go)) })).started();
    const waiting = await full.start({ from: source.id, agent: sh(`touch '${mark}'`) });
    await until(async () => (await waiting.status()).waitingFor?.startsWith('free capacity'));
    expect(existsSync(mark)).toBe(false);
    writeFileSync(go, '');
    expect((await waiting.result()).state).toBe('completed');
  });
});
