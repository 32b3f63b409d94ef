import { join } from 'node:path';
import { localPath } from '../../contract/repo.ts';
import { allOf } from '../../system/promises.ts';
import { withOrigin } from '../remote/origin.ts';
import type { Run } from '../runs/run.ts';
import { baseNotFound, emptyRepository, findBase } from './base.ts';
import { objectFormatOf } from './git.ts';
import { hasUncommittedWork } from './inspect.ts';
import type { Mirror } from './mirror.ts';
import { configSection } from './settings.ts';
import { addCuts, readCuts } from './shallow.ts';

/** Makes the workspace a whole repository with origin's history, no local branch and no files. Returns the base. */
export async function cloneFromMirror(run: Run): Promise<string> {
  const { repo } = run.request;
  const copied = withOrigin(run, async (mirror) => {
    const branches = [...mirror.refs.keys()].flatMap((ref) => /^refs\/heads\/(.*)/s.exec(ref)?.[1] ?? []);
    if (branches.length === 0) throw emptyRepository(repo);
    await copyMirror(run, mirror);
    return branches;
  });
  const [branches, base] = await allOf([copied, findBase(run)]);
  if (!branches.includes(base)) throw baseNotFound(repo, base, branches);
  return base;
}

/** A clone takes commits only, which surprises someone who launches from the checkout that they work in. */
export async function warnOfUncommittedWork(run: Run): Promise<void> {
  const path = localPath(run.request.repo)?.replace(/\/\.git$/, '');
  if (path === undefined || !(await run.machine.kindOf(join(path, '.git')))) return;
  if (await hasUncommittedWork(run, path)) run.warn(`${path} has uncommitted work, which this launch does not have.`);
}

async function copyMirror({ machine, git, workspace, request }: Run, { path, refs }: Mirror): Promise<void> {
  const inGitDir = (name: string) => join(workspace, '.git', name);
  const [anyObject = ''] = refs.values();
  await git.outside.run(['init', '--quiet', '--template=', objectFormatOf(anyObject), workspace]);

  const packedRefs = [...refs].map(
    ([ref, object]) => `${object} ${ref.replace(/^refs\/heads\//, 'refs/remotes/origin/')}\n`,
  );
  const origin = configSection('remote', 'origin', { url: request.repo, fetch: '+refs/heads/*:refs/remotes/origin/*' });
  const config = (await machine.read(inGitDir('config'))) ?? '';
  const cuts = await readCuts(machine, path);
  await allOf([
    // Copies, since through a hard link one workspace could change what the next one checks out.
    machine.copy(join(path, 'objects'), inGitDir('objects')),
    machine.write(inGitDir('packed-refs'), packedRefs.join('')),
    addCuts(machine, inGitDir(''), cuts),
    machine.makeFolder(inGitDir('hooks')),
    machine.makeFolder(inGitDir('info')),
    machine.write(inGitDir('config'), config + origin),
  ]);
}
