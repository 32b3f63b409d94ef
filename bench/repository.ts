import { execFileSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { emptyRemote, gitWith } from '../test/support/git.ts';

/** A repository that the forge serves, and the pull request to check out. */
export interface BenchRepository {
  name: string;
  url: string;
  path: string;
  pr: number;
}

/** Creates a repository with `main`, and pull request 1 on top of it. The same arguments give the same content. */
export function generateRepository(path: string, files: number, commits: number): void {
  const remote = emptyRemote(path);
  const data = (text: string) => `data ${text.length}\n${text}\n`;
  const line = (seed: string) => `export const v${createHash('sha1').update(seed).digest('hex')} = '${seed}';\n`;
  // Each file is about 5 kB of source-like text. Each new version rewrites a few of its lines.
  const file = (index: number, version: number) => {
    const lines = Array.from({ length: 70 }, (_, lineNumber) =>
      line(`${index}:${lineNumber}:${(lineNumber + version) % 14 === 0 ? version : 0}`),
    );
    return `M 644 inline src/${index % 40}/${index}.ts\n${data(lines.join(''))}`;
  };
  const commit = (ref: string, number: number, changes: string[], from = '') =>
    `commit ${ref}\ncommitter Bench <bench@example.com> ${1_700_000_000 + number} +0000\n${data(`Change ${number}`)}${from}${changes.join('')}`;
  const changes = (number: number) => [1, 2, 3, 4].map((step) => file((number * 37 + step * 211) % files, number));

  const stream = [
    commit(
      'refs/heads/main',
      0,
      Array.from({ length: files }, (_, index) => file(index, 0)),
    ),
  ];
  for (let number = 1; number < commits; number++) stream.push(commit('refs/heads/main', number, changes(number)));
  stream.push(commit('refs/pull/1/head', commits, changes(commits), 'from refs/heads/main\n'));
  gitWith(path, ['fast-import', '--quiet'], stream.join(''));
  remote.git('repack', '-a', '-d', '-f', '-q');
}

/** Adds a branch with this many megabytes of random files to a repository, and merges it into `main` without its files. */
export function addHistory(path: string, megabytes: number): void {
  const git = (args: string[], input?: string | Buffer) =>
    execFileSync('git', ['-C', path, '-c', 'pack.compression=0', ...args], { input })
      .toString()
      .trim();
  const committer = 'committer Bench <bench@example.com> 1700000000 +0000';
  for (let written = 0; written < megabytes; written += 100) {
    const parent = written === 0 ? '' : 'from refs/heads/heavy^0\n';
    const files = Array.from({ length: 100 }, (_, index) => [
      Buffer.from(`M 644 inline ${index}.bin\ndata 1000000\n`),
      randomBytes(1e6),
    ]);
    const stream = [Buffer.from(`commit refs/heads/heavy\n${committer}\ndata 0\n${parent}`), ...files.flat()];
    git(['fast-import', '--quiet', '--big-file-threshold=1k'], Buffer.concat(stream));
  }
  const merge = (ref: string, other: string) => `commit ${ref}\n${committer}\ndata 0\nfrom ${ref}^0\nmerge ${other}\n`;
  git(
    ['fast-import', '--quiet'],
    merge('refs/heads/main', 'refs/heads/heavy^0') + merge('refs/pull/1/head', 'refs/heads/main'),
  );
  git(['branch', '--delete', '--force', 'heavy']);
  git(['config', 'core.bigFileThreshold', '100k']);
}
