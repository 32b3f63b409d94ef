import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { LaunchFailure } from '../../contract/failure.ts';
import { localPath } from '../../contract/repo.ts';
import { firstFew } from '../../contract/text.ts';
import type { Machine } from '../../system/machine.ts';
import { withLfsCache } from '../cache/lfs.ts';
import { carryLfsFiles } from './transfer.ts';
import type { Run } from '../context/run-context.ts';
import { gitFoldersOf } from './folders.ts';
import { splitZ, type Repository } from './git.ts';

const failsAs = 'LFS_FAILED';

/** Git uses only the process, but git-lfs takes itself for not installed without `clean`. */
const FILTER = {
  'filter.lfs.process': 'git-lfs filter-process',
  'filter.lfs.clean': 'git-lfs clean -- %f',
  'filter.lfs.required': 'true',
};

/** The one filter that Slipway runs, as configuration. Empty on a machine without git-lfs. */
export async function lfsFilter(machine: Machine): Promise<Record<string, string>> {
  return (await machine.findProgram('git-lfs', (await machine.env()).PATH ?? '')) ? FILTER : {};
}

/** An address as git-lfs takes it in place of a remote's name. */
export function lfsRemote(url: string): string {
  return url.startsWith('/') ? pathToFileURL(url).href : url;
}

/** The ids of the LFS files that one commit or tree has, and another lacks. */
export async function newLfsObjects(repository: Repository, from: string, to: string): Promise<string[]> {
  const pointers = await repository.run(['diff-tree', '-r', '--patch', '-G^oid sha256:', from, to]);
  return [...new Set(pointers.match(/(?<=^\+oid sha256:)[\da-f]{64}$/gm))];
}

export function lfsObjectPath(gitDir: string, oid: string): string {
  return join(gitDir, 'lfs/objects', oid.slice(0, 2), oid.slice(2, 4), oid);
}

/** Replaces the LFS pointers in a checkout with their files. `ownsConfig`: its configuration is Slipway's to write. */
export async function checkOutLfs(run: Run, folder: string, ownsConfig: boolean): Promise<void> {
  const { git, machine, request, workspace } = run;
  const repository = git.checkout(folder);
  const files = splitZ(await repository.run(['ls-files', '-z', '--', ':(attr:filter=lfs)']));
  if (files.length === 0) return;
  const filter = await lfsFilter(machine);
  if (Object.keys(filter).length === 0) {
    throw new LaunchFailure(
      failsAs,
      `The commit has Git LFS files (${firstFew(files, 3)}), and git-lfs is not installed.`,
      {
        hint: 'Install git-lfs where the launch runs, or launch with --no-lfs (lfs: false) to get the pointers only.',
      },
    );
  }
  const everything = {
    'lfs.fetchinclude': '',
    'lfs.fetchexclude': '',
    'lfs.fetchrecentalways': 'false',
    'lfs.storage': 'lfs',
  };
  const options = { failsAs, env: { GIT_LFS_FORCE_PROGRESS: '1' }, config: { ...filter, ...everything } } as const;
  if (ownsConfig) await repository.run(['lfs', 'install', '--local', '--skip-repo'], { failsAs });
  // Without an origin, git-lfs is content when it has every object already.
  const origin = await repository.ask(['config', '--get', 'remote.origin.url']);
  const source = folder === workspace ? request.contribution?.sourceUrl : undefined;
  const from = source === undefined ? origin !== undefined && 'origin' : lfsRemote(source);
  const listOids = async () =>
    (await repository.run(['lfs', 'ls-files', '--long'], options)).match(/^[\da-f]{64}/gm) ?? [];
  const what = `the LFS files of ${source ?? request.repo}`;
  const fetch = () => repository.reach(what, ['lfs', 'fetch', ...(from ? [from, 'HEAD'] : [])], options);

  const path = run.place.link && folder === workspace ? localPath(source ?? request.repo) : undefined;
  if (path !== undefined) await sendLfsFiles(run, path, await listOids());
  // Elsewhere it was not Slipway that asked this remote for the commit, or the user's repository keeps the files anyway.
  const url = !run.place.link && ownsConfig && request.prepare === undefined ? (source ?? origin) : undefined;
  const gitDir = (await gitFoldersOf(machine, folder))?.common;
  await (url && gitDir ? withLfsCache(run, url, gitDir, await listOids(), fetch) : fetch());
  await repository.run(['lfs', 'checkout'], options);
}

/** A remote machine cannot fetch from a path on the worker's host. */
async function sendLfsFiles({ onHost, git, machine, workspace }: Run, path: string, oids: string[]): Promise<void> {
  const gitDir = (await gitFoldersOf(onHost.machine, path))?.common ?? path;
  const from = { git: onHost.git, machine: onHost.machine, gitDir };
  await carryLfsFiles(from, { git, machine, gitDir: join(workspace, '.git') }, oids);
}
