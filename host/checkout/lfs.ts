import { join } from 'node:path';
import { LaunchFailure } from '../../contract/failure.ts';
import { localPath } from '../../contract/repo.ts';
import { inSparseCheckout, sparseFolders } from '../../contract/sparse.ts';
import { firstFew } from '../../contract/text.ts';
import type { DependencyCache } from '../context/dependency-cache.ts';
import type { RunContext, WorkspaceTools } from '../context/run-context.ts';
import { checkoutRemoteAccess } from '../git/checkout-remote.ts';
import { GitFailure } from '../git/failure.ts';
import { gitFoldersOf } from '../git/folders.ts';
import type { CallOptions } from '../git/git.ts';
import { lfsFilter, lfsRemote } from '../git/lfs.ts';
import { splitZ } from '../git/paths.ts';
import { transferLfsFiles } from '../git/transfer.ts';

export type LfsContext = WorkspaceTools & Pick<RunContext, 'state' | 'location' | 'onHost'>;

interface LfsOptions {
  /** Whether Slipway may write the repository's configuration. */
  ownsConfig: boolean;
  cache: DependencyCache | undefined;
}

const defaultErrorCode = 'LFS_FAILED';

/** Overrides the settings with which a repository or the host could limit or redirect a fetch. */
const FETCH_ALL_FILES = {
  'lfs.fetchinclude': '',
  'lfs.fetchexclude': '',
  'lfs.fetchrecentalways': 'false',
  'lfs.storage': 'lfs',
};

/** Replaces the LFS pointers in `folder`, which is the workspace or one of its submodules, with their files. */
export async function checkOutLfs(run: LfsContext, folder: string, options: LfsOptions): Promise<void> {
  const callOptions = await fetchLfs(run, folder, 'HEAD', options);
  // Without patterns, git-lfs would also write the files that a sparse checkout leaves out.
  const patterns = callOptions?.config?.['lfs.fetchinclude']?.split(',').filter(Boolean) ?? [];
  if (callOptions) await run.git.workTree(folder).run(['lfs', 'checkout', '--', ...patterns], callOptions);
}

/** The patterns with which git-lfs selects these files of a sparse checkout. It has no way to quote a special character. */
function sparsePatterns(sparse: string[], files: string[]): string[] {
  const folders = sparseFolders(sparse);
  const above = files.filter((path) => !folders.some((folder) => path.startsWith(`${folder}/`)));
  return [...folders, ...above].map((path) => `/${path.replace(/[\s,*[\]\\]/g, '?')}`);
}

/** Fetches the LFS objects of a commit. Returns the options with which git writes them, unless the index has no LFS file. */
export async function fetchLfs(run: LfsContext, folder: string, commit: string, { ownsConfig, cache }: LfsOptions) {
  const { git, machine } = run;
  const { request } = run.state;
  const repository = git.workTree(folder);
  const isTopLevel = folder === run.workspace;
  const sparse = isTopLevel ? request.sparse : undefined;
  const listing = await repository.run(['ls-files', '-z', '--', ':(attr:filter=lfs)']);
  const files = splitZ(listing).filter(inSparseCheckout(sparse));
  if (files.length === 0) return undefined;
  const filter = await lfsFilter(machine);
  if (Object.keys(filter).length === 0) {
    const message = `The commit has Git LFS files (${firstFew(files, 3)}), and git-lfs is not installed.`;
    throw new LaunchFailure(defaultErrorCode, message, {
      hint: 'Install git-lfs where the launch runs, or launch with --no-lfs (lfs: false) to get the pointers only.',
    });
  }
  const config = {
    ...filter,
    ...FETCH_ALL_FILES,
    ...(sparse && { 'lfs.fetchinclude': sparsePatterns(sparse, files).join() }),
  };
  const options: CallOptions = { defaultErrorCode, env: { GIT_LFS_FORCE_PROGRESS: '1' }, config };
  if (ownsConfig) await repository.run(['lfs', 'install', '--local', '--skip-repo'], { defaultErrorCode });

  const origin = await repository.tryRun(['config', '--get', 'remote.origin.url']);
  const isOfFork = isTopLevel && (commit === 'HEAD' || commit === run.state.record.checkout?.head);
  const fork = isOfFork ? request.contribution?.sourceUrl : undefined;
  // Without a remote, `git lfs fetch` still succeeds if the repository has every object.
  const remote = fork !== undefined ? [lfsRemote(fork), commit] : origin !== undefined ? ['origin', commit] : [];
  const ownRemote = isTopLevel && fork === undefined ? run.state.record.ownRemote : undefined;
  const fetch = async () => {
    try {
      await repository.runRemote(`the LFS files of ${fork ?? request.repo}`, ['lfs', 'fetch', ...remote], options);
    } catch (error) {
      // A checkout has only the LFS files that it has needed so far.
      if (!ownRemote || !(error instanceof GitFailure)) throw error;
      const { url, checkout } = ownRemote;
      // A remote machine is not given the checkout's settings, which may hold a login.
      const access = run.location.link ? undefined : await checkoutRemoteAccess(git, checkout);
      await repository.runRemote(`the LFS files of ${url}`, ['lfs', 'fetch', lfsRemote(url), commit], {
        ...options,
        access,
      });
    }
  };
  const listOids = async () =>
    (await repository.run(['lfs', 'ls-files', '--long', commit], options)).match(/^[\da-f]{64}/gm) ?? [];

  const hostPath = run.location.link && isTopLevel ? localPath(fork ?? request.repo) : undefined;
  if (hostPath !== undefined) await sendLfsObjects(run, hostPath, await listOids());
  // A worktree does not use the cache, because the user's repository keeps the objects itself.
  const url = ownsConfig ? (fork ?? origin) : undefined;
  const gitDir = (await gitFoldersOf(machine, folder))?.common;
  await (cache && url && gitDir ? cache.withLfsObjects({ url, gitDir, oids: await listOids(), fetch }) : fetch());
  return options;
}

/** A remote machine cannot fetch from a path on the worker's host, so the worker sends it the objects. */
async function sendLfsObjects({ onHost, machine, workspace }: LfsContext, path: string, oids: string[]): Promise<void> {
  const source = { machine: onHost.machine, gitDir: (await gitFoldersOf(onHost.machine, path))?.common ?? path };
  await transferLfsFiles(source, { machine, gitDir: join(workspace, '.git') }, oids);
}
