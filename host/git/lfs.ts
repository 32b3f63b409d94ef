import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Machine } from '../../system/machine.ts';
import type { Repository } from './git.ts';

/** Git only uses `process`, but git-lfs considers itself not installed unless `clean` is set too. */
const FILTER = {
  'filter.lfs.process': 'git-lfs filter-process',
  'filter.lfs.clean': 'git-lfs clean -- %f',
  'filter.lfs.required': 'true',
};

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
  const pointers = await repository.run(['diff-tree', '-r', '--patch', '-G^oid sha256:', from, to]);
  return [...new Set(pointers.match(/(?<=^\+oid sha256:)[\da-f]{64}$/gm))];
}

export function lfsObjectPath(gitDir: string, oid: string): string {
  return join(gitDir, 'lfs/objects', oid.slice(0, 2), oid.slice(2, 4), oid);
}
