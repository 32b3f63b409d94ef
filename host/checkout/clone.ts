import { join } from 'node:path';
import { localPath } from '../../contract/repo.ts';
import { allOf } from '../../system/promises.ts';
import { withOrigin } from '../context/relayed-origin.ts';
import type { Run } from '../context/run-context.ts';
import { takeSpare } from '../spares/take.ts';
import { baseNotFound, emptyRepository, findBase } from './base.ts';
import { objectFormatOf } from '../git/git.ts';
import { hasUncommittedWork } from '../git/inspect.ts';
import type { Mirror } from '../cache/mirrors.ts';
import { copyObjects } from '../git/objects.ts';
import { configSection } from '../git/settings.ts';
import { addCuts } from '../git/shallow.ts';

/** Makes the workspace a whole repository with origin's history, no local branch and no files. Returns the base. */
export function cloneFromMirror(run: Run): Promise<string> {
  const { repo } = run.request;
  return withOrigin(run, async (mirror) => {
    const branches = [...mirror.refs.keys()].flatMap((ref) => /^refs\/heads\/(.*)/s.exec(ref)?.[1] ?? []);
    if (branches.length === 0) throw emptyRepository(repo);
    const base = await findBase(run, mirror.headBranch);
    if (!branches.includes(base)) throw baseNotFound(repo, base, branches);
    // Only now, since a caller that origin refuses must not have a spare either.
    const isSpare = await takeSpare(run, base);
    await allOf([isSpare || initRepository(run, mirror), copyMirror(run, mirror, join(run.workspace, '.git'))]);
    return base;
  });
}

/** A clone takes commits only, which surprises someone who launches from the checkout that they work in. */
export async function warnOfUncommittedWork(run: Run): Promise<void> {
  const path = localPath(run.request.repo)?.replace(/\/\.git$/, '');
  if (path === undefined || !(await run.machine.kindOf(join(path, '.git')))) return;
  if (await hasUncommittedWork(run, path)) run.warn(`${path} has uncommitted work, which this launch does not have.`);
}

async function initRepository({ machine, git, workspace, request }: Run, { refs }: Mirror): Promise<void> {
  const inGitDir = (name: string) => join(workspace, '.git', name);
  const [anyObject = ''] = refs.values();
  await git.outside.run(['init', '--quiet', '--template=', objectFormatOf(anyObject), workspace]);
  const origin = configSection('remote', 'origin', { url: request.repo, fetch: '+refs/heads/*:refs/remotes/origin/*' });
  const config = (await machine.read(inGitDir('config'))) ?? '';
  await allOf([
    machine.makeFolder(inGitDir('hooks')),
    machine.makeFolder(inGitDir('info')),
    machine.write(inGitDir('config'), config + origin),
  ]);
}

/** Gives a repository the mirror's objects, with its branches as origin's. */
export async function copyMirror({ machine }: Run, { path, refs, cuts }: Mirror, gitDir: string): Promise<void> {
  const packedRefs = [...refs].map(
    ([ref, object]) => `${object} ${ref.replace(/^refs\/heads\//, 'refs/remotes/origin/')}\n`,
  );
  await machine.makeFolder(gitDir);
  await allOf([
    copyObjects(machine, path, gitDir),
    machine.write(join(gitDir, 'packed-refs'), packedRefs.join('')),
    addCuts(machine, gitDir, cuts),
  ]);
}
