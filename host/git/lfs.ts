import { delimiter, join } from 'node:path';
import { LaunchFailure } from '../../contract/failure.ts';
import { firstFew } from '../../contract/text.ts';
import type { Machine } from '../../system/machine.ts';
import type { Run } from '../runs/run.ts';
import { splitZ } from './git.ts';

const failsAs = 'LFS_FAILED';

/** Git uses only the process, but git-lfs takes itself for not installed without `clean`. */
const FILTER = {
  'filter.lfs.process': 'git-lfs filter-process',
  'filter.lfs.clean': 'git-lfs clean -- %f',
  'filter.lfs.required': 'true',
};

/** The one filter that Slipway runs, as configuration. Empty on a machine without git-lfs. */
export async function lfsFilter(machine: Machine): Promise<Record<string, string>> {
  const folders = (machine.env.PATH ?? '').split(delimiter).filter((folder) => folder.startsWith('/'));
  const found = await Promise.all(
    folders.map((folder) => machine.kindOf(join(folder, 'git-lfs')).catch(() => undefined)),
  );
  return found.some(Boolean) ? FILTER : {};
}

/** Replaces the LFS pointers in a checkout with their files. `ownsConfig`: its configuration is Slipway's to write. */
export async function checkOutLfs({ git, machine, request }: Run, folder: string, ownsConfig: boolean): Promise<void> {
  const repository = git.checkout(folder);
  const files = splitZ(await repository.run(['ls-files', '-z', '--', ':(attr:filter=lfs)']));
  if (files.length === 0) return;
  const filter = await lfsFilter(machine);
  if (Object.keys(filter).length === 0) {
    throw new LaunchFailure(
      failsAs,
      `The commit has Git LFS files (${firstFew(files, 3)}), and git-lfs is not installed.`,
      {
        hint: "Install git-lfs on the worker's PATH, or launch with --no-lfs (lfs: false) to get the pointers only.",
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
  const hasOrigin = (await repository.ask(['config', '--get', 'remote.origin.url'])) !== undefined;
  await repository.reach(request.repo, ['lfs', 'fetch', ...(hasOrigin ? ['origin', 'HEAD'] : [])], options);
  await repository.run(['lfs', 'checkout'], options);
}
