import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Machine } from '../../system/machine.ts';
import type { Repository } from './git.ts';
import { AS_BYTES, joinZ } from './paths.ts';
import { listRevisions } from './repository.ts';

/** Git only uses `process`, but git-lfs considers itself not installed unless `clean` is set too. */
const FILTER = {
  'filter.lfs.process': 'git-lfs filter-process',
  'filter.lfs.clean': 'git-lfs clean -- %f',
  'filter.lfs.required': 'true',
};

const POINTER_DIFF = ['diff-tree', '-r', '--patch', '-G^oid sha256:'];

/** The git configuration for LFS, which is the only filter that Slipway runs. Empty on a machine without git-lfs. */
export async function lfsFilter(machine: Machine): Promise<Record<string, string>> {
  return (await machine.findProgram('git-lfs', (await machine.env()).PATH ?? '')) ? FILTER : {};
}

/** A remote's address in the form that git-lfs accepts in place of a remote's name. */
export function lfsRemote(url: string): string {
  return url.startsWith('/') ? pathToFileURL(url).href : url;
}

/** The ids of the LFS objects that the commit or tree `to` has, and `from` lacks. */
export async function newLfsObjects(repository: Repository, from: string, to: string): Promise<string[]> {
  return addedPointers(await repository.run([...POINTER_DIFF, from, to]));
}

/** The ids of the LFS objects that any of the commits in `revisions` adds. */
export async function lfsObjectsInCommits(repository: Repository, revisions: string[]): Promise<string[]> {
  const input = (await listRevisions(repository, revisions)).map((commit) => `${commit}\n`).join('');
  return addedPointers(
    await repository.run([...POINTER_DIFF, '--stdin', '--root', '--diff-merges=first-parent'], { input }),
  );
}

function addedPointers(patch: string): string[] {
  return [...new Set(patch.match(/(?<=^\+oid sha256:)[\da-f]{64}$/gm))];
}

/** Whether the attributes put any of these paths, given as bytes, under LFS. */
export async function anyUnderLfs(repository: Repository, paths: string[]): Promise<boolean> {
  const options = { ...AS_BYTES, input: joinZ(paths) };
  return (await repository.run(['check-attr', '-z', '--stdin', 'filter'], options)).includes('\0filter\0lfs\0');
}

export function lfsObjectPath(gitDir: string, oid: string): string {
  return join(gitDir, 'lfs/objects', oid.slice(0, 2), oid.slice(2, 4), oid);
}
