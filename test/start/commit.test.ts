import { hash } from 'node:crypto';
import { expect, test } from '@jest/globals';
import { parseRequest } from '../../contract/parse-request.ts';
import { describeOn, ON_HOST, testOn } from '../support/executors.ts';
import { git, gitWith } from '../support/git.ts';
import { sh, useInProcessSite } from '../support/site.ts';

const site = useInProcessSite();
const agent = sh('git rev-parse HEAD');

describeOn(['local'])('an exact point on $executor', (subject) => {
  const hostTest = testOn(subject, ON_HOST);

  test("a commit may be on any of origin's branches or tags, and a fork's does not pass, even from the cache", async () => {
    const remote = site.remote();
    const target = { ...subject.on(site, remote), agent };
    const tagged = remote.commit('refs/tags/old', { 'tagged.txt': '' }, remote.root);
    expect((await site.run({ ...target, pr: 7, commit: remote.root.slice(0, 7) })).head).toBe(remote.root);
    const result = await site.run({ ...target, commit: tagged.toUpperCase() });
    expect(result).toMatchObject({ state: 'completed', head: tagged, branch: `slipway/${result.id}` });
    expect(await site.log(result.id)).toBe(`${tagged}\n`);
    expect((await site.run({ ...target, commit: remote.pr })).failure).toMatchObject({
      ...{ code: 'REF_NOT_FOUND', step: 'fetchRef' },
      hint: expect.stringContaining('--pr'),
    });
  });

  hostTest("with a branch, a commit must be in that branch's history as it is now", async () => {
    const remote = site.remote();
    const first = remote.commit('refs/heads/fix', { 'fix.txt': '1' }, remote.root);
    remote.commit('refs/heads/fix', { 'fix.txt': '2' }, first);
    const target = { ...subject.on(site, remote), branch: 'fix' };
    expect((await site.run({ ...target, commit: first })).head).toBe(first);
    expect((await site.run({ ...target, commit: remote.main })).failure?.code).toBe('REF_NOT_FOUND');
    remote.git('update-ref', '-d', 'refs/heads/fix');
    expect((await site.run({ ...target, branch: undefined, commit: first })).failure?.code).toBe('REF_NOT_FOUND');
  });

  hostTest('a tag gives its commit, never a branch of its name, and follows the tag when it moves', async () => {
    const remote = site.remote();
    remote.git('tag', '-a', '-m', 'One', 'v1', remote.root);
    remote.git('branch', 'v1', remote.main);
    const target = { ...subject.on(site, remote), tag: 'v1' };
    expect(await site.run({ ...target, expectSha: remote.root })).toMatchObject({ head: remote.root, tag: 'v1' });
    remote.git('tag', '-f', 'v1', remote.main);
    const { failure } = await site.run({ ...target, expectSha: remote.root });
    expect(failure).toMatchObject({ code: 'HEAD_MISMATCH', message: expect.stringContaining(remote.main) });
    // A worktree leaves the user's own tag where it was.
    if (subject.executor === 'worktree')
      expect(git(target.repo, 'rev-parse', 'refs/tags/v1^{commit}')).toBe(remote.root);
  });
});

test('a name of the wrong kind gets a hint with the right flag', async () => {
  const remote = site.remote();
  remote.git('tag', 'v1.0', remote.root);
  remote.git('tag', 'a-tree', `${remote.root}^{tree}`);
  const cases = [
    [{ branch: 'v1.0' }, 'REF_NOT_FOUND', '--tag v1.0'],
    [{ branch: remote.root }, 'REF_NOT_FOUND', `--commit ${remote.root}`],
    [{ tag: 'main' }, 'REF_NOT_FOUND', '--branch main'],
    [{ tag: 'a-tree' }, 'REF_NOT_FOUND', 'Check the name'],
    [{ base: remote.root }, 'BASE_NOT_FOUND', `--commit ${remote.root}`],
    [{ base: 'v1.0' }, 'BASE_NOT_FOUND', '--tag v1.0'],
  ] as const;
  const results = await Promise.all(cases.map(([fields]) => site.run({ repo: remote.path, ...fields })));
  expect(results.map(({ failure }) => failure)).toMatchObject(
    cases.map(([, code, hint]) => ({ code, hint: expect.stringContaining(hint) })),
  );
});

test.each([
  [{ commit: 'main' }, 'commit', '--branch'],
  [{ tag: 'v1', branch: 'main' }, 'tag', 'only one'],
  [{ tag: 'v1', commit: 'abcdef1' }, 'tag', '--expect-sha'],
  [{ commit: 'abcdef1', expectSha: '1234567' }, 'expectSha', 'Leave it out'],
  [{ from: 'other', pr: 7 }, 'pr', 'Leave it out'],
  [{ executor: 'worktree', dirty: true, tag: 'v1' }, 'dirty', 'only one'],
])('%j is refused', (fields, field, hint) => {
  expect(() => parseRequest({ repo: '/r', agent, ...fields })).toThrow(
    expect.objectContaining({ field, hint: expect.stringContaining(hint) }),
  );
});

test("a short id is ambiguous only among origin's own commits", async () => {
  const remote = site.remote();
  const [one = '', other = ''] = commitsWithSamePrefix(remote);
  remote.git('update-ref', 'refs/heads/one', one);
  remote.git('update-ref', 'refs/pull/8/head', other);
  const request = { repo: remote.path, commit: one.slice(0, 7) };
  await site.run({ repo: remote.path, pr: 8 });
  expect((await site.run(request)).head).toBe(one);
  remote.git('update-ref', 'refs/heads/other', other);
  expect((await site.run(request)).failure).toMatchObject({ code: 'REF_NOT_FOUND', hint: 'Give more of its digits.' });
});

function commitsWithSamePrefix(remote: ReturnType<typeof site.remote>): string[] {
  const person = 'Test <test@example.com> 1700000000 +0000';
  const header = `tree ${remote.git('rev-parse', 'main^{tree}')}\nauthor ${person}\ncommitter ${person}\n\n`;
  const seen = new Map<string, string>();
  for (let count = 0; ; count++) {
    const text = `${header}${count}\n`;
    const prefix = hash('sha1', `commit ${text.length}\0${text}`).slice(0, 7);
    const earlier = seen.get(prefix);
    if (earlier)
      return [earlier, text].map((it) => gitWith(remote.path, ['hash-object', '-w', '-t', 'commit', '--stdin'], it));
    seen.set(prefix, text);
  }
}

test("a prepare script's shallow clone reaches an old commit, and a checkout of its own that is replaced is a warning", async () => {
  const remote = site.remote();
  remote.git('tag', 'v1', remote.root);
  const repo = `file://${remote.path}`;
  const shallow = 'git clone -q --depth 1 --branch {{repository.branch}} {{repository.clone_url}} .';
  const old = await site.run({ repo, prepare: shallow, branch: 'main', commit: remote.root });
  expect(old).toMatchObject({ state: 'completed', head: remote.root, warnings: [] });
  const replaced = await site.run({ repo, prepare: 'git clone -q {{repository.clone_url}} .; git checkout -q v1' });
  expect(replaced).toMatchObject({ head: remote.main, warnings: [expect.stringContaining(remote.root.slice(0, 12))] });
});
