import { rmSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { parseRequest } from '../../contract/parse-request.ts';
import { changesBetween } from '../support/branches.ts';
import { ACROSS_MACHINES, describeOn } from '../support/executors.ts';
import { sh, useInProcessSite } from '../support/site.ts';

const site = useInProcessSite({ config: () => ({ snapshots: { maxSize: '50kB' } }) });
const LIST_FILES = 'find . -name .git -prune -o -type f -print | sort | tr "\\n" " "';

/** Its submodule cannot be fetched. */
function monorepo() {
  const remote = site.remote();
  const paths = ['apps/list.txt', 'apps/wéb app/a.js', 'apps/wéb app/b.js', 'apps/api/a.go', 'docs/a.md'];
  const submodule = {
    'vendor/lib': { submodule: remote.root },
    '.gitmodules': '[submodule "lib"]\npath=vendor/lib\nurl=./none\n',
  };
  const main = remote.commit(
    'refs/heads/main',
    { ...Object.fromEntries(paths.map((path) => [path, 'a\n'])), ...submodule },
    remote.main,
  );
  return { ...remote, main };
}

describeOn(ACROSS_MACHINES, { appliesTo: ['local', 'sandbox', 'docker', 'ssh', 'kubernetes', 'sprites'] })(
  'on $executor',
  ({ on }) => {
    test('only the folders are checked out, and the work is checked and published without touching the rest', async () => {
      const remote = monorepo();
      const { id, head, warnings, published } = await site.run({
        ...on(site, remote),
        sparse: ['./apps/wéb app/'],
        agent: sh(
          `${LIST_FILES}; echo mine >'apps/wéb app/a.js'; rm 'apps/wéb app/b.js'; mkdir docs; touch docs/new.md`,
        ),
        check: { script: 'touch litter; test ! -e apps/api' },
        publish: { branch: 'out' },
      });
      expect([head, warnings]).toEqual([remote.main, []]);
      expect((await site.log(id)).trim()).toBe(
        './.gitignore ./.gitmodules ./README.md ./a.txt ./apps/list.txt ./apps/wéb app/a.js ./apps/wéb app/b.js',
      );
      expect(
        remote.git(
          '-c',
          'core.quotePath=false',
          'diff',
          '--name-status',
          '--no-renames',
          'main',
          published?.commit ?? '',
        ),
      ).toBe('M\tapps/wéb app/a.js\nD\tapps/wéb app/b.js\nA\tdocs/new.md');
    });
  },
);

test('a workspace that is recreated or synced stays sparse, and keeps work outside its folders', async () => {
  const remote = monorepo();
  const first = await site.run({
    repo: remote.path,
    sparse: ['docs'],
    agent: sh('echo mine >docs/a.md; mkdir new; touch new/file'),
  });
  const launch = site.slipway.get(first.id);
  await expect(launch.resume({ sparse: ['apps'] })).rejects.toMatchObject({
    code: 'SELECTION_CHANGED',
    field: 'sparse',
  });
  rmSync(first.workspace ?? '', { recursive: true });
  const agent = sh('test -f new/file && test ! -e apps');
  const recreated = await (await launch.resume({ sparse: ['docs/'], agent })).result();
  expect([recreated.state, recreated.snapshot?.files]).toEqual(['completed', first.snapshot?.files]);

  remote.commit('refs/heads/main', { 'apps/api/a.go': 'later\n', 'docs/b.md': 'later\n' }, remote.main);
  const synced = await (
    await launch.resume({ sync: 'base', agent: sh('test -f docs/b.md && test -f new/file && test ! -e apps') })
  ).result();
  expect(synced.failure).toBeUndefined();
  expect(changesBetween(remote.path, 'main', (await launch.push()).branch)).toEqual(['M docs/a.md', 'A new/file']);
});

test.each([
  ['overwrites a file', 'mkdir -p apps/api; echo b >apps/api/a.go', ['modified apps/api/a.go']],
  ['writes the same file', 'mkdir -p apps/api; echo a >apps/api/a.go', []],
  [
    'widens it, edits and deletes',
    'git sparse-checkout add apps; echo b >apps/list.txt; rm apps/api/a.go',
    ['deleted apps/api/a.go', 'modified apps/list.txt'],
  ],
  ['removes a file from the index', 'git rm -q --sparse apps/list.txt', ['deleted apps/list.txt']],
  ['narrows it', 'git sparse-checkout set apps/api', []],
  ['merges', 'git merge -q origin/next', ['modified apps/api/a.go', 'added lib/new.go']],
  [
    'merges with a sparse index',
    'git sparse-checkout set --sparse-index docs; git merge -q origin/next',
    ['modified apps/api/a.go', 'added lib/new.go'],
  ],
])('outside the folders, an agent that %s gets that in its snapshot', async (_, script, expected) => {
  const remote = monorepo();
  remote.commit('refs/heads/next', { 'apps/api/a.go': 'next\n', 'lib/new.go': 'new\n' }, remote.main);
  const { failure, snapshot } = await site.run({ repo: remote.path, sparse: ['docs'], agent: sh(`set -e; ${script}`) });
  expect([failure, snapshot?.files.map(({ status, path }) => `${status} ${path}`)]).toEqual([undefined, expected]);
});

test("what setup writes outside the folders is not the agent's work, nor is a large folder that the agent adds", async () => {
  const remote = monorepo();
  remote.commit('refs/heads/main', { 'large/file': 'x'.repeat(100_000) }, remote.main);
  const { failure } = await site.run({
    ...{ repo: remote.path, sparse: ['docs'], setup: 'mkdir -p apps; echo generated >apps/list.txt' },
    agent: sh('git sparse-checkout add large; echo mine >docs/a.md'),
    publish: { branch: 'out' },
  });
  expect([failure, changesBetween(remote.path, 'main', 'out')]).toEqual([undefined, ['M docs/a.md']]);
});

test('a spare is only for launches with the same folders, and a misspelt folder is named', async () => {
  const draft = { repo: monorepo().path, warm: { script: 'true' }, submodules: false };
  await site.slipway.warm({ ...draft, sparse: ['docs'] });
  const other = await site.run({ ...draft, sparse: ['apps', 'dosc'], agent: sh('test ! -e docs') });
  const same = await site.run({ ...draft, sparse: ['docs'], agent: sh('test -e docs && test ! -e apps') });
  expect([other, same]).toMatchObject([
    {
      state: 'completed',
      warm: { spare: false },
      warnings: ['The commit lacks these folders, which sparse lists: dosc.'],
    },
    { state: 'completed', warm: { spare: true }, snapshot: { fileCount: 0 } },
  ]);
});

test.each([
  [{ sparse: ['src/*'] }, 'not a pattern'],
  [{ sparse: ['../x'] }, 'inside the workspace'],
  [{ sparse: ['.'] }, 'below the top'],
  [{ sparse: ['a'], prepare: 'true' }, 'which `prepare` replaces'],
  [{ sparse: ['a'], executor: 'worktree' }, 'a worktree shares'],
])('%j is refused', (fields, words) => {
  expect(() => parseRequest({ repo: '/repo', agent: { command: ['true'] }, ...fields })).toThrow(words);
});

test('work that replaces a file which was not checked out gets a warning', async () => {
  const agent = sh('mkdir docs; echo more | tee -a docs/a.md docs/new.md apps/api/a.go');
  const { warnings } = await site.run({ repo: monorepo().path, sparse: ['apps/api'], agent });
  expect(warnings).toEqual([expect.stringMatching(/outside the sparse folders.*: docs\/a\.md\.$/)]);
});
