import { spawnSync } from 'node:child_process';
import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { readDocument } from '../../contract/document.ts';
import { milliseconds } from '../../contract/duration.ts';
import { parseRequest } from '../../contract/parse-request.ts';
import { branchNameProblem, branchOfBase } from '../../contract/refs.ts';
import { repoIdentity } from '../../contract/repo.ts';
import { isSameRequest } from '../../contract/same-request.ts';

const SOURCE = { sourceUrl: 'https://example.com/fork/app', headBranch: 'fix', headSha: 'abcdef1' };
const least = { repo: 'https://forge.example/acme/app', agent: { command: ['true'] } };
const read = (file: string | Buffer) => parseRequest(readDocument(Buffer.from(file), (problem) => new Error(problem)));

function refusalOf(more: object) {
  try {
    return parseRequest({ ...least, ...more });
  } catch (error) {
    const {
      code,
      field,
      message,
      hint = '',
    } = error as { code: string; field: string; message: string; hint?: string };
    return { code, field, text: `${message} ${hint}` };
  }
}

describe('a request file', () => {
  const clean = `repo: https://forge.example/acme/app
pr: 3527
branch: "1.10"
expectSha: "1234e56"
lfs: false
setup: |
  echo größe
  npm ci
env: { DEBUG: "true", PORT: "0080", EMPTY: "" }
agent: { command: [sleep, "1.0", "null"] }
`;
  const wanted = {
    ...{ repo: least.repo, pr: 3527, branch: '1.10', expectSha: '1234e56', lfs: false, setup: 'echo größe\nnpm ci\n' },
    ...{ env: { DEBUG: 'true', PORT: '0080', EMPTY: '' }, agent: { command: ['sleep', '1.0', 'null'] } },
  };
  const utf16 = Buffer.from(`\uFEFF${clean}`, 'utf16le');

  test.each<[string, string | Buffer]>([
    ['clean', clean],
    ['with a byte order mark', `\uFEFF${clean}`],
    ['with CRLF', clean.replaceAll('\n', '\r\n')],
    ['in UTF-16LE', utf16],
    ['in UTF-16BE', Buffer.from(utf16).swap16()],
    ['with comments and a document mark', `# A launch\n---\n${clean.replace('3527', '3527 # the fix')}`],
    ['with empty values', `${clean}base:\nid: ""\nlabels:\ntimeouts:\ncleanup: ~\ngroup:\n`],
    ['with no quotes', clean.replaceAll('"', '')],
    ['with the number in quotes', clean.replace('3527', '"3527"')],
    ['with a hash sign, in quotes', clean.replace('3527', '"#3527"')],
    ['with a hash sign, which YAML takes for a comment', clean.replace('3527', '#3527')],
    ['with a hash sign on its last line', `${clean.replace('pr: 3527\n', '')}pr: #3527`],
    ['with an upper-case commit', clean.replace('e56', 'E56')],
    ['with "no" for false', clean.replace('false', 'No')],
    ['with a last slash', clean.replace('/app', '/app/')],
    ["with the pull request's web address", clean.replace('/app\npr: 3527', '/app/pull/3527/files#diff')],
    ['with a space after the hash sign', clean.replace('3527', '# 3527')],
    ['as JSON with comments', `// A launch\n${JSON.stringify(wanted).replace('{', '{ /* the fix */')}`],
    ['as JSON with tabs', JSON.stringify(wanted, undefined, '\t')],
    ['as JSON with CRLF in a script', JSON.stringify({ ...wanted, setup: 'echo größe\r\nnpm ci\r\n' })],
  ])('%s gives the same request', (_, file) => {
    expect(read(file)).toEqual(wanted);
  });

  test.each<[string, string | Buffer, RegExp]>([
    ['a field twice', `${clean}pr: 1\n`, /unique at line 11/],
    ['a branch that YAML takes for a comment', clean.replace('"1.10"', '#12-fix'), /Put the value in quotes/],
    ['bad syntax', 'repo: [a\n', /not valid YAML/],
    ['a merge request sign, which YAML takes for a tag', clean.replace('3527', '!3527'), /not valid YAML.*!3527/],
    ['a legacy encoding', Buffer.from(clean, 'latin1'), /Save it as UTF-8/],
    ['two megabytes', `#${' '.repeat(2_000_000)}`, /over the limit/],
    [
      'aliases that multiply',
      `a: &a [x]\n${[...'bcdefghij'].map((name, at) => `${name}: &${name} [${`*${'abcdefghi'[at]},`.repeat(9)}]`).join('\n')}`,
      /alias/,
    ],
  ])('with %s is refused', (_, file, problem) => {
    expect(() => read(file)).toThrow(problem);
  });
});

describe('a request', () => {
  test.each<[object, string, string]>([
    [{ brnach: 'x' }, 'brnach', 'Did you mean "branch"?'],
    [{ expect_sha: 'x' }, 'expect_sha', 'Did you mean "expectSha"?'],
    [{ repo: undefined, repository: least.repo }, 'repository', 'Did you mean "repo"?'],
    [{ timeouts: { setpu: '1s' } }, 'timeouts.setpu', 'Did you mean "setup"?'],
    [{ keep: 'alway' }, 'keep', 'Did you mean "always"?'],
    [{ repo: undefined }, 'repo', 'is required'],
    [{ repo: './app' }, 'repo', 'absolute path'],
    [{ repo: 'ext::sh -c id' }, 'repo', 'transport'],
    [{ repo: 'ssh://-oProxyCommand=x/y' }, 'repo', 'like an option'],
    [{ repo: `${least.repo}/pull/2`, pr: 3 }, 'pr', 'differs'],
    [{ agent: undefined }, 'agent', 'after `--`'],
    [{ agent: { command: 'npm test' } }, 'agent.command', 'must be a list'],
    [{ agent: { command: [] } }, 'agent.command', 'program'],
    [{ agent: { command: ['a\0'] } }, 'agent.command.0', 'NUL'],
    [{ pr: 0 }, 'pr', '1 or more'],
    [{ pr: '1.5' }, 'pr', 'number of a pull request'],
    [{ pr: '7; id' }, 'pr', 'number of a pull request'],
    [{ branch: '--upload-pack=x' }, 'branch', 'like an option'],
    [{ branch: '@{-1}' }, 'branch', '"@{"'],
    [{ branch: 'HEAD' }, 'branch', 'current commit'],
    [{ base: 'origin/' }, 'base', 'not a branch name'],
    [{ expectSha: 'abc' }, 'expectSha', 'at least 7'],
    [{ id: 'host/a' }, 'id', 'Slipway uses itself'],
    [{ id: 'é'.repeat(501) }, 'id', '1000 bytes'],
    [{ id: 'a\0b' }, 'id', 'NUL'],
    [{ env: { 'A-B': '' } }, 'env.A-B', 'not a variable name'],
    [{ env: { SLIPWAY_HEAD: 'x' } }, 'env.SLIPWAY_HEAD', 'set by Slipway'],
    [{ timeouts: { agent: 30 } }, 'timeouts.agent', 'with a unit'],
    [{ timeouts: { setup: '0s' } }, 'timeouts.setup', 'more than zero'],
    [{ setup: 'x'.repeat(70_000) }, 'setup', 'over the limit of 65536'],
    [{ agent: { command: Array(10).fill('x'.repeat(60_000)) } }, 'request', 'over the limit of 458752'],
    [{ agent: { command: ['語'.repeat(50_000)] } }, 'agent.command.0', '65536 bytes'],
    [{ dirty: true }, 'dirty', '--executor worktree'],
    [{ executor: 'worktree' }, 'repo', 'path of a checkout'],
    [{ executor: 'worktree', repo: '/r', prepare: 'true' }, 'prepare', 'worktree has none'],
    [{ executor: 'worktree', repo: '/r', dirty: true, pr: 1 }, 'dirty', 'only one'],
    [{ outputs: ['a/../../b'] }, 'outputs.0', 'inside the workspace'],
    [{ pr: 7, secrets: ['NPM_TOKEN'] }, 'secrets', 'its code is untrusted'],
    [{ contribution: SOURCE, secrets: ['NPM_TOKEN'] }, 'secrets', 'its code is untrusted'],
    [
      { contribution: { ...SOURCE, sourceUrl: 'https://me:word@example.com/a/b' } },
      'contribution.sourceUrl',
      'password',
    ],
    [{ contribution: { ...SOURCE, headBranch: '--force' } }, 'contribution.headBranch', 'like an option'],
    [{ contribution: SOURCE, expectSha: 'fffffff' }, 'expectSha', 'differs'],
    [{ env: { SLIPWAY_LEASE: '/x' } }, 'env.SLIPWAY_LEASE', 'set by Slipway'],
    [{ group: 'a\nb' }, 'group', 'control character'],
    [{ warm: 'npm ci' }, 'warm', '{ script, keyFiles }'],
    [{ warm: { script: 'true', keyFiles: ['../lock'] } }, 'warm.keyFiles.0', 'inside the workspace'],
    [{ warm: { script: '{{workspace.pth}}' } }, 'warm.script', 'workspace.path'],
  ])('is refused with its field and the fix (%#)', (more, field, words) => {
    expect(refusalOf(more)).toEqual({ code: 'INVALID_REQUEST', field, text: expect.stringContaining(words) });
  });

  test.each([
    'https://me:hunter2@forge.example/a',
    'https://ghp_hunter2@forge.example/a',
    'me:hunter2@forge.example:a',
    'https://me:hunter2/x@forge.example/a',
    'me:hunter2@forge.example/a',
    'https://forge.example/a.git?private_token=hunter2',
    'https://me%3Ahunter2@forge.example/a',
  ])('with a credential in %s is refused without repeating it', (repo) => {
    expect(refusalOf({ repo })).toEqual({
      code: 'INVALID_REQUEST',
      field: 'repo',
      text: expect.not.stringContaining('hunter2'),
    });
  });

  test("takes a merge request's web address", () => {
    const repo = 'https://forge.example/group/sub/app';
    expect(parseRequest({ ...least, repo: `${repo}/-/merge_requests/12/diffs` })).toMatchObject({
      repo,
      pr: 12,
      forge: 'gitlab',
    });
  });

  test('is the same in another spelling, and not with another value', () => {
    const one = parseRequest({ ...least, env: { A: '1', B: '2' }, timeouts: { agent: '90s' } });
    const spelled = {
      ...one,
      repo: `${least.repo}.git`,
      env: { B: '2', A: '1' },
      lfs: true,
      timeouts: { agent: '1m30s', ref: '0' },
    };
    expect([isSameRequest(one, spelled), isSameRequest(one, { ...one, env: { A: '1' } })]).toEqual([true, false]);
  });
});

test.each([
  ['origin/main', 'main'],
  ['refs/heads/origin/x', 'origin/x'],
  ['refs/remotes/origin/x', 'x'],
  ['origin/origin/x', 'origin/x'],
  ['feature/login', 'feature/login'],
  ['upstream/main', 'upstream/main'],
])('the base %s is the branch %s, and the request keeps it as given', (base, branch) => {
  expect([branchOfBase(base), parseRequest({ ...least, base }).base]).toEqual([branch, base]);
});

test('a branch name is accepted exactly when git accepts it', () => {
  const piece = fc.constantFrom(
    'a',
    'é',
    '\u00a0',
    '/',
    '.',
    '.lock',
    '@',
    '{',
    '-',
    '$',
    '~',
    '*',
    ' ',
    '\\',
    "'",
    'HEAD',
  );
  const names = fc.array(piece, { minLength: 1, maxLength: 4 }).map((pieces) => pieces.join(''));
  fc.assert(
    fc.property(names, (name) => {
      const isGits = spawnSync('git', ['check-ref-format', `refs/heads/${name}`]).status === 0;
      expect(branchNameProblem(name) === undefined).toBe(isGits && !/^(-|HEAD$|@$)/.test(name));
    }),
    { seed: 1, numRuns: 200 },
  );
});

test('every spelling of a repository has one identity, and another port is another repository', () => {
  const spellings = [
    'https://Forge.example/acme/app.git/',
    'https://forge.example:443/acme/app',
    'git@forge.example:acme/app.git',
    'ssh://git@forge.example/acme/app',
  ];
  expect(new Set(spellings.map((repo) => repoIdentity(parseRequest({ ...least, repo }).repo)))).toEqual(
    new Set(['forge.example/acme/app']),
  );
  expect(repoIdentity('https://forge.example:8443/acme/app')).toBe('forge.example:8443/acme/app');
});

test('folders that differ by .git, and the homes of two users, are different repositories', () => {
  const repos = ['/srv/app', '/srv/app/.git', 'file:///srv/app/', '/srv/app.git', 'one@host:app', 'two@host:app'];
  expect(repos.map(repoIdentity)).toEqual([
    '/srv/app',
    '/srv/app',
    '/srv/app',
    '/srv/app.git',
    'one@host/app',
    'two@host/app',
  ]);
});

test('durations add up', () => {
  expect(['0', '250ms', '90s', '1.5m', '1h30m', '2d'].map(milliseconds)).toEqual([
    0, 250, 90_000, 90_000, 5_400_000, 172_800_000,
  ]);
});
