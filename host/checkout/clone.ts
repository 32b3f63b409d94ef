import { join } from 'node:path';
import { formatSize } from '../../contract/size.ts';
import type { Machine } from '../../system/machine.ts';
import { settleAll } from '../../system/promises.ts';
import type { Mirror } from '../cache/mirror.ts';
import type { RunContext, WorkspaceTools } from '../context/run-context.ts';
import { copyObjects, listPackFiles, packFolderOf, writeAlternates } from '../git/objects.ts';
import { initRepository } from '../git/repository.ts';
import { configSection } from '../git/settings.ts';
import { addShallowCommits } from '../git/shallow.ts';
import { emptyRepository, findBase } from './base.ts';
import { baseNotFound, refNamesIn } from './not-found.ts';

type CloneContext = WorkspaceTools & Pick<RunContext, 'state' | 'report' | 'origin' | 'onHost' | 'sharedHistory'>;

const LARGE_COPY_BYTES = 200e6;

/** Gives the launch an existing repository for this base as its workspace, and returns whether there was one. */
export type AdoptRepository = (base: string, mirror: Mirror) => Promise<boolean>;

/**
 * Makes the workspace a repository with origin's whole history, and no local branch or files. Returns the base branch,
 * and when the fetch began.
 */
export function cloneFromMirror(run: CloneContext, adopt?: AdoptRepository) {
  const { repo } = run.state.request;
  return run.origin.withMirror(async (mirror) => {
    const names = refNamesIn(mirror.refs);
    if (names.branches.length === 0) throw await emptyRepository(run);
    const base = await findBase(run, mirror.defaultBranch);
    if (!names.branches.includes(base)) throw baseNotFound(repo, base, names);
    // Adopt only after the fetch, so that a caller that origin rejects cannot get a spare's copy of the repository.
    const isAdopted = (await adopt?.(base, mirror)) ?? false;
    const alternate = await run.sharedHistory.link();
    const init = isAdopted ? undefined : () => initWorkspace(run, repo, mirror);
    await settleAll([
      copyMirror(run.machine, mirror, join(run.workspace, '.git'), { init, alternate }),
      alternate === undefined && !isAdopted && warnOfLargeCopy(run, mirror),
    ]);
    return { base, fetchedAt: mirror.fetchedAt };
  });
}

async function warnOfLargeCopy({ machine, report, sharedHistory: { isWanted } }: CloneContext, { path }: Mirror) {
  if (isWanted === false) return;
  const sizes = await machine.sizesOf(packFolderOf(path), await listPackFiles(machine, path));
  const total = sizes.reduce((sum, size) => sum + size, 0);
  if (total <= LARGE_COPY_BYTES) return;
  const advice = isWanted
    ? "`cache.share` had no effect: it needs hard links within SLIPWAY_HOME, and for Docker an engine on the worker's host."
    : "With `cache: { share: true }` in the worker's configuration, workspaces share it instead.";
  report.warn(`The workspace got a copy of ${formatSize(total)} of history. ${advice}`);
}

async function initWorkspace({ machine, git, workspace }: WorkspaceTools, url: string, { refs }: Mirror) {
  const inGitDir = (name: string) => join(workspace, '.git', name);
  const [anyObject = ''] = refs.values();
  await initRepository(git, workspace, anyObject);
  const origin = configSection('remote', 'origin', { url, fetch: '+refs/heads/*:refs/remotes/origin/*' });
  const config = (await machine.read(inGitDir('config'))) ?? '';
  await settleAll([
    machine.makeFolder(inGitDir('hooks')),
    machine.makeFolder(inGitDir('info')),
    machine.write(inGitDir('config'), config + origin),
  ]);
}

interface CopyOptions {
  /** Creates the repository meanwhile, if it does not exist yet. */
  init?: () => Promise<void>;
  /** A folder with the mirror's objects, which the repository then reads instead of getting a copy. */
  alternate?: string;
}

/** Copies a mirror's objects and refs into a repository. The mirror's branches become origin's remote-tracking branches. */
export async function copyMirror(
  machine: Machine,
  { path, refs, shallowCommits }: Mirror,
  gitDir: string,
  { init, alternate }: CopyOptions = {},
) {
  const packedRefs = [...refs].map(
    ([ref, object]) => `${object} ${ref.replace(/^refs\/heads\//, 'refs/remotes/origin/')}\n`,
  );
  await machine.makeFolder(join(gitDir, 'objects/info'));
  const writeRefs = async () => {
    // `git init` reads any packed refs before it knows the hash algorithm, and fails on SHA-256.
    await init?.();
    await machine.write(join(gitDir, 'packed-refs'), packedRefs.join(''));
  };
  await settleAll([
    alternate === undefined ? copyObjects(machine, path, gitDir) : writeAlternates(machine, gitDir, [alternate]),
    writeRefs(),
    addShallowCommits(machine, gitDir, shallowCommits),
  ]);
}
