import { expect } from '@jest/globals';
import type { Launch } from '../../client/index.ts';
import { git, type Remote, type SampleRemote } from './git.ts';
import type { Github } from './github.ts';
import { sh } from './programs.ts';
import type { Sandbox } from './sandbox.ts';
import type { Draft } from './site.ts';

/** Runs a script as the agent of a new launch, which must succeed. */
export async function launchScript(site: { start: (draft: Draft) => Promise<Launch> }, draft: Draft, script: string) {
  const launch = await site.start({ ...draft, agent: sh(script) });
  expect((await launch.result()).failure).toBeUndefined();
  return launch;
}

/** Resumes a launch with a script, which must succeed. */
export async function resumeScript(launch: Launch, script: string, more: Partial<Draft> = {}) {
  const result = await (await launch.resume({ ...more, agent: sh(script) })).result();
  expect(result.failure).toBeUndefined();
  return result;
}

/** Adds the branch `fix`, and then a commit on `main` that conflicts with it in a.txt. */
export function diverge<Sample extends SampleRemote>(remote: Sample) {
  const fix = remote.commit('refs/heads/fix', { 'a.txt': 'fix\n', 'fix.txt': 'fix\n' }, remote.main);
  const upstream = remote.commit('refs/heads/main', { 'a.txt': 'main\n', 'main.txt': 'main\n' }, remote.main);
  return { ...remote, fix, upstream };
}

/** On the branch of `diverge`, these merge main: in the file only, or with a commit. */
export const RESOLVE = 'git merge -q origin/main || echo both >a.txt';
export const MERGE = `${RESOLVE}; git commit -qam Merge`;

/** An ordinary clone whose current branch, `target`, is at this commit. */
export function cloneAt(sandbox: Pick<Sandbox, 'path'>, remote: Remote, commit: string): string {
  const path = sandbox.path('clone');
  git('/', 'clone', '--quiet', '--no-local', '--no-checkout', '--template=', remote.path, path);
  git(path, 'checkout', '--quiet', '-b', 'target', commit);
  return path;
}

export const parentsOf = (repo: string, commit: string) => git(repo, 'log', '-1', '--format=%P', commit).split(' ');

/** How two commits differ, as lines such as `M a.txt`. */
export function changesBetween(repo: string, from: string, to: string): string[] {
  const listing = git(repo, 'diff', '--name-status', '--no-renames', from, to);
  return listing.replaceAll('\t', ' ').split('\n').filter(Boolean);
}

export const pathsOf = ({ files }: { files: { path: string }[] }) => files.map(({ path }) => path);

/** `main` has the submodule `sub` at the first of its commits. */
export function superproject(github: Github) {
  const [remote, sub] = [github.repository(), github.repository()];
  const files = { '.gitmodules': `[submodule "sub"]\npath = sub\nurl = ${sub.url}\n`, sub: { submodule: sub.root } };
  return { remote: { ...remote, main: remote.commit('refs/heads/main', files, remote.main) }, sub };
}

/** A script that commits the new file `<name>.txt` as the agent. */
export const commitFile = (name: string) =>
  `echo ${name} >${name}.txt; git add .; git commit -qm ${name} --author 'Agent <agent@example.com>'`;

/** The author, the subject and the files of each commit, oldest first. */
export const logOf = (repo: string, range: string) =>
  git(repo, 'log', '--reverse', '--topo-order', '--name-only', '--format=%x00%an: %s', range)
    .split('\0')
    .slice(1)
    .map((entry) => entry.trim().replace(/\s+/g, ' '));
