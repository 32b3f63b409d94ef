import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const ENV = {
  PATH: process.env.PATH,
  GIT_CONFIG_GLOBAL: '/dev/null',
  GIT_CONFIG_NOSYSTEM: '1',
  GIT_AUTHOR_NAME: 'Test',
  GIT_AUTHOR_EMAIL: 'test@example.com',
  GIT_COMMITTER_NAME: 'Test',
  GIT_COMMITTER_EMAIL: 'test@example.com',
};

/** Plain git, which shares no code with the product's. */
export function git(cwd: string | undefined, ...args: string[]): string {
  return gitWith(cwd, args);
}

export function gitWith(cwd: string | undefined, args: string[], input?: string | Buffer): string {
  if (cwd === undefined) throw new Error('There is no folder to run git in.');
  const options = { cwd, env: ENV, input, encoding: 'utf8', stdio: 'pipe', maxBuffer: Infinity } as const;
  return execFileSync('git', ['-c', 'safe.directory=*', ...args], options).replace(/\n$/, '');
}

export function writeFiles(folder: string, files: Record<string, string | Buffer>): void {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
}

export type Files = Record<string, string | { submodule: string }>;
export type Remote = ReturnType<typeof emptyRemote>;

const IMPORT = ['fast-import', '--quiet', '--force'];

/** The input for `git fast-import` that makes a remote's nth commit, and prints its id. */
function commitScript(path: string, nth: number, ref: string, files: Files, parents: string[]): string {
  const data = (text: string) => `data ${Buffer.byteLength(text)}\n${text}`;
  return [
    `reset ${ref}`,
    `commit ${ref}\nmark :${nth}\ncommitter Test <test@example.com> ${1_700_000_000 + nth} +0000`,
    data(`Commit ${nth} of ${path}`),
    ...parents.map((parent, index) => `${index === 0 ? 'from' : 'merge'} ${parent}`),
    ...Object.entries(files).map(([name, file]) =>
      typeof file === 'string' ? `M 644 inline ${name}\n${data(file)}` : `M 160000 ${file.submodule} ${name}`,
    ),
    `\nget-mark :${nth}\n`,
  ].join('\n');
}

function remoteAt(path: string, commitCount: number) {
  return {
    path,
    git: (...args: string[]) => git(path, ...args),
    /** Makes a commit, and forces `ref` to it. No other ref leads to it, just as with a fork's work. */
    commit: (ref: string, files: Files, ...parents: string[]): string =>
      gitWith(path, IMPORT, commitScript(path, ++commitCount, ref, files, parents)),
  };
}

export function emptyRemote(path: string, head = 'main', ...options: string[]) {
  git('/', 'init', '--quiet', '--bare', '--template=', `--initial-branch=${head}`, ...options, path);
  return remoteAt(path, 0);
}

/** `main` has two commits. Pull request 7 comes from a fork, and branched off at the first. */
export function sampleRemote(path: string) {
  const first = { 'README.md': 'one\n', 'a.txt': 'a\n', '.gitignore': '.env*\n*.log\n' };
  const script = [
    commitScript(path, 1, 'refs/heads/main', first, []),
    commitScript(path, 2, 'refs/heads/main', { 'README.md': 'two\n' }, [':1']),
    commitScript(path, 3, 'refs/pull/7/head', { 'fork.txt': 'from a fork\n' }, [':1']),
  ];
  emptyRemote(path);
  const [root = '', main = '', pr = ''] = gitWith(path, IMPORT, script.join('')).split('\n');
  return { ...remoteAt(path, script.length), root, main, pr };
}

export type SampleRemote = ReturnType<typeof sampleRemote>;

/** Gives a checkout of the sample remote a stash, and staged, dirty, untracked and ignored files. */
export function busyCheckout(path: string): string {
  writeFiles(path, { 'a.txt': 'stashed\n' });
  git(path, 'stash');
  writeFiles(path, {
    'staged.txt': 'staged\n',
    'README.md': 'dirty\n',
    'untracked.txt': 'untracked\n',
    '.env': 'KEY=1\n',
  });
  git(path, 'add', 'staged.txt');
  return path;
}

/** All of a checkout that its owner would notice a change in. */
export function stateOf(path: string) {
  const ask = (...args: string[]) => git(path, '--no-optional-locks', ...args);
  return {
    index: readFileSync(ask('rev-parse', '--path-format=absolute', '--git-path', 'index')).toString('base64'),
    head: ask('log', '-1', '--format=%H', 'HEAD') + ask('rev-parse', '--symbolic-full-name', 'HEAD'),
    status: ask('status', '--porcelain'),
    diff: ask('diff-files', '--patch'),
    stashes: ask('stash', 'list'),
  };
}
