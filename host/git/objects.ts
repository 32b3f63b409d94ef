import { join } from 'node:path';
import type { Machine } from '../../system/machine.ts';
import { allOf } from '../../system/promises.ts';
import type { Repository } from './git.ts';
import { gitQuoted } from './settings.ts';

/**
 * Writes what `revisions` reach, in `from`, as one pack into the repository `to`. Unlike a fetch it starts no git in
 * the repository that lends the objects, so it neither runs that one's programs nor minds who owns it.
 */
export async function packInto(from: Repository, to: string, revisions: string[]): Promise<void> {
  await packObjects(from, join(to, 'objects/pack/pack'), revisions);
}

/** Writes one pack, whose name is `stem` and the hash that is returned. That is empty where there was nothing to pack. */
export function packObjects(from: Repository, stem: string, revisions: string[]): Promise<string> {
  const args = ['pack-objects', '--quiet', '--revs', '--non-empty', '--delta-base-offset', stem];
  return from.run(args, { input: `${revisions.join('\n')}\n` });
}

/** The variable by which git also reads these repositories' objects. */
export function alternatesEnvironment(gitDirs: string[]) {
  const folders = gitDirs.map((gitDir) => gitQuoted(join(gitDir, 'objects')));
  return { GIT_ALTERNATE_OBJECT_DIRECTORIES: folders.join(':') };
}

/** Has a repository read these others' objects, for good. */
export function writeAlternates(machine: Machine, gitDir: string, alternates: string[]): Promise<void> {
  const lines = alternates.map((lender) => `${gitQuoted(join(lender, 'objects'))}\n`);
  return machine.write(join(gitDir, 'objects/info/alternates'), lines.join(''));
}

export function packFolderOf(gitDir: string): string {
  return join(gitDir, 'objects/pack');
}

/** The names of a repository's whole packs, and of their indexes. A fetch may be adding another. */
export async function listPackFiles(machine: Machine, gitDir: string): Promise<string[]> {
  const indexes = ((await machine.list(packFolderOf(gitDir))) ?? []).filter((name) => /^pack-\w+\.idx$/.test(name));
  return indexes.flatMap((index) => [index.replace(/idx$/, 'pack'), index]);
}

/** Gives `to` the objects of `from` that it lacks. Copies, since through a hard link one workspace could change the next. */
export async function copyObjects(machine: Machine, from: string, to: string): Promise<void> {
  const [packs, had, folders = []] = await allOf([
    listPackFiles(machine, from),
    listPackFiles(machine, to),
    machine.list(join(from, 'objects')),
    machine.makeFolder(packFolderOf(to)),
  ]);
  // Only a remote that speaks the dumb protocol leaves loose objects.
  const loose = folders.filter((name) => /^[\da-f]{2}$/.test(name));
  const paths = [...packs.filter((name) => !had.includes(name)).map((name) => `pack/${name}`), ...loose];
  await allOf(paths.map((path) => machine.copy(join(from, 'objects', path), join(to, 'objects', path))));
}
