import { existsSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { parseRequest } from '../../contract/parse-request.ts';
import { launchScript, resumeScript, superproject } from '../support/branches.ts';
import { ACROSS_MACHINES, describeOn } from '../support/executors.ts';
import { git } from '../support/git.ts';
import { useManagedInProcessSite } from '../support/managed.ts';
import { PARROT } from '../support/programs.ts';
import { sh } from '../support/site.ts';

const { site, github } = useManagedInProcessSite({
  config: ({ host, app }) => ({ agents: PARROT, credentials: [{ host, app }] }),
});

describeOn(ACROSS_MACHINES)('companions on $executor', ({ on }) => {
  test('are checked out beside the workspace, with no credential left, and a change to one is only a warning', async () => {
    const [{ remote: library }, docs] = [superproject(github()), site.remote()];
    docs.git('tag', 'v1', docs.root);
    const companions = { library: { repo: library.url }, docs: { repo: docs.path, tag: 'v1' } };
    const SCRIPT = `touch work.txt; cd "$SLIPWAY_COMPANIONS"; cat docs/README.md library/sub/a.txt; touch docs/new
      if git -C library fetch -q 2>/dev/null; then exit 1; fi`;
    const agent = { name: 'parrot', prompt: 'Go' };
    const result = await site.run({ ...on(site, github().repository()), companions, agent, env: { SCRIPT } });
    expect(result).toMatchObject({
      state: 'completed',
      companions: { library: { head: library.main }, docs: { head: docs.root } },
      snapshot: { files: [{ path: 'work.txt' }] },
      warnings: [expect.stringContaining('companions were changed: docs.')],
    });
    const path = result.companions?.docs?.path ?? '';
    expect(path.startsWith(result.workspace ?? '')).toBe(false);
    const log = await site.log(result.id);
    expect(log).toContain(`--read=${path.replace(/\/docs$/, '')}\n`);
    expect(log).toMatch(new RegExp(`- ${path}\n[^]*one\na\n$`));
    const tokens = github().state.minted.filter(({ repositories }) => repositories?.includes(library.name));
    expect([...new Set(tokens.flatMap(({ permissions }) => Object.values(permissions)))]).toEqual(['read']);
  });
});

test("a companion can be another launch's work, and stays on its commit for a resume and a rerun", async () => {
  const [library, docs] = [site.remote(), site.remote()];
  const first = await launchScript(site, { repo: library.path }, 'echo changed >a.txt');
  const companions = { library: { from: first.id }, docs: { repo: docs.path } };
  const show = 'cd "$SLIPWAY_COMPANIONS"; cat library/a.txt docs/a.txt';
  const second = await launchScript(
    site,
    { repo: site.remote().path, companions },
    `${show}; rm library/a.txt docs/a.txt`,
  );
  docs.commit('refs/heads/main', { 'a.txt': 'later\n' }, docs.main);
  await resumeScript(first, 'echo later >a.txt');
  const resumed = await resumeScript(second, show, { keep: 'never' });
  expect(resumed).toMatchObject({
    warnings: [],
    companions: { library: { head: library.main }, docs: { head: docs.main } },
  });
  expect([await site.log(second.id), existsSync(resumed.companions?.docs?.path ?? '/')]).toEqual([
    'changed\na\n'.repeat(2),
    false,
  ]);
  await resumeScript(second, 'true', { companions: { docs: { repo: docs.path, branch: 'main' } } });
  await first.rm({ force: true });
  const store = site.home.snapshotStore(library.path);
  for (const ref of git(store, 'for-each-ref', '--format=%(refname)', `refs/slipway/*/${first.id}/*`).split('\n'))
    git(store, 'update-ref', '-d', ref);
  git(store, 'gc', '--quiet', '--prune=now');
  const again = await second.rerun();
  await again.result();
  expect(await site.log(again.id)).toBe('changed\na\n');
});

test("a companion is proved like the main repository, and an untrusted pull request's launch cannot be one", async () => {
  const [repo, other] = [site.remote().path, site.remote()];
  const fork = await launchScript(site, { repo: other.path, pr: 7 }, 'true');
  const results = await Promise.all([
    site.run({ repo, companions: { other: { repo: other.path, commit: other.pr } } }),
    site.run({
      repo,
      companions: { other: { repo: other.path } },
      setup: 'git -C "$SLIPWAY_COMPANIONS/other" reset -q HEAD~',
    }),
    site.run({ repo, companions: { other: { from: fork.id } } }),
  ]);
  expect(results.map(({ failure }) => failure)).toMatchObject([
    { code: 'REF_NOT_FOUND', step: 'fetchCompanions', field: 'companions.other' },
    { code: 'HEAD_MISMATCH', step: 'verifyHead' },
    { code: 'INVALID_REQUEST', field: 'companions.other.from' },
  ]);
});

test.each([
  [{ pr: 7, companions: { a: { repo: '/a' } } }, 'companions'],
  [{ companions: { '../a': { repo: '/a' } } }, 'companions.../a'],
  [{ companions: { a: { repo: '/a' }, A: { repo: '/b' } } }, 'companions.A'],
  [{ companions: { a: { branch: 'main' } } }, 'companions.a.repo'],
  [{ companions: { a: { repo: '/a', branch: 'main', tag: 'v1' } } }, 'companions.a'],
  [{ companions: { a: { repo: 'https://me:secret@host/a' } } }, 'companions.a.repo'],
])('%j is refused', (fields, field) => {
  expect(() => parseRequest({ repo: '/r', agent: sh('true'), ...fields })).toThrow(expect.objectContaining({ field }));
});
