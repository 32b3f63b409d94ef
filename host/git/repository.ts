// Small git commands that many features run: creating a repository, and reading its refs and commits.
import type { Git, Repository } from './git.ts';

/** Maps the full name of each ref that matches a pattern to its object id. */
export async function readRefs(repository: Repository, patterns: string[]): Promise<Map<string, string>> {
  const lines = await repository.run(['for-each-ref', '--format=%(refname) %(objectname)', ...patterns]);
  return new Map(lines === '' ? [] : lines.split('\n').map((line) => line.split(' ') as [string, string]));
}

/** The object id of the ref with this full name. */
export async function readRef(repository: Repository, ref: string): Promise<string | undefined> {
  return (await readRefs(repository, [ref])).get(ref);
}

/** Creates an empty repository, with the hash function of `anyObject`. */
export async function initRepository(
  git: Git,
  path: string,
  anyObject: string,
  { isBare = false } = {},
): Promise<void> {
  await git.standalone.run([
    'init',
    '--quiet',
    ...(isBare ? ['--bare'] : []),
    '--template=',
    objectFormatOf(anyObject),
    path,
  ]);
}

/** Whether a commit can be read. It is false if the repository is damaged, or does not exist. */
export async function hasCommit(repository: Repository, commit: string): Promise<boolean> {
  return (await repository.runIgnoringFailure(['cat-file', '-e', `${commit}^{commit}`])) !== undefined;
}

/** False if the repository lacks either commit. */
export async function isAncestor(repository: Repository, commit: string, of: string): Promise<boolean> {
  const options = { meansNo: /^fatal: Not a valid (?:commit|object) name/m };
  return (await repository.tryRun(['merge-base', '--is-ancestor', commit, of], options)) !== undefined;
}

/** The `git init` option for the hash algorithm that an object id uses. */
export function objectFormatOf(object: string): string {
  return `--object-format=${object.length === 64 ? 'sha256' : 'sha1'}`;
}

export function treeOf(repository: Repository, object: string): Promise<string> {
  return repository.run(['rev-parse', `${object}^{tree}`]);
}

/** Runs `git rev-list`, and returns its lines. The revisions go through stdin, so there may be any number of them. */
export async function listRevisions(repository: Repository, revisions: string[], flags: string[] = []) {
  const listing = await repository.run(['rev-list', ...flags, '--stdin'], { input: `${revisions.join('\n')}\n` });
  return listing.split('\n').filter(Boolean);
}

/** The revision arguments that exclude these commits and their ancestors. */
export function excluding(commits: string[]): string[] {
  return commits.map((commit) => `^${commit}`);
}
