import { LaunchFailure } from '../../contract/failure.ts';
import { firstFew } from '../../contract/text.ts';
import type { Run } from '../runs/run.ts';
import { splitZ } from './git.ts';

const failsAs = 'LFS_FAILED';

/** Replaces the LFS pointers in a checkout with their files. */
export async function checkOutLfs({ git, request }: Run, folder: string): Promise<void> {
  const repository = git.checkout(folder);
  const files = splitZ(await repository.run(['ls-files', '-z', '--', ':(attr:filter=lfs)']));
  if (files.length === 0) return;
  if ((await git.outside.ask(['lfs', 'version'])) === undefined) {
    throw new LaunchFailure(
      failsAs,
      `The commit has Git LFS files (${firstFew(files, 3)}), and git-lfs is not installed.`,
      {
        hint: "Install git-lfs on the worker's PATH, or launch with --no-lfs (lfs: false) to get the pointers only.",
      },
    );
  }
  const options = {
    failsAs,
    env: { GIT_LFS_FORCE_PROGRESS: '1' },
    config: { 'lfs.fetchinclude': '', 'lfs.fetchexclude': '', 'lfs.fetchrecentalways': 'false', 'lfs.storage': 'lfs' },
  } as const;
  await repository.run(['lfs', 'install', '--local', '--skip-repo'], options);
  await repository.reach(request.repo, ['lfs', 'fetch', 'origin', 'HEAD'], options);
  await repository.run(['lfs', 'checkout'], options);
}
