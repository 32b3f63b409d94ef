import { join } from 'node:path';
import type { Environment } from '../../system/home.ts';
import type { Machine } from '../../system/machine.ts';
import { settleAll } from '../../system/promises.ts';
import type { Repository } from './git.ts';
import { gitQuoted } from './settings.ts';

/**
 * Copies the objects that `revisions` reach from the repositories `sources`, on the same machine, into `target`. Unlike
 * a fetch, it starts no git in a source, so it runs none of that repository's programs, and works whoever owns it.
 */
export async function importObjects(
  target: { repository: Repository; gitDir: string },
  sources: string[],
  revisions: string[],
): Promise<void> {
  const baseName = join(packFolderOf(target.gitDir), 'pack');
  await packObjects(target.repository, baseName, revisions, { env: alternatesEnvironment(sources) });
}

export interface PackOptions {
  env?: Environment;
  /** Leaves out the objects that a partial clone lacks, instead of failing. Default: false. */
  allowMissing?: boolean;
}

/** Writes the pack `<baseName>-<hash>.pack`, and returns the hash. The hash is empty if there was nothing to pack. */
export function packObjects(from: Repository, baseName: string, revisions: string[], options: PackOptions = {}) {
  const flags = ['--quiet', '--revs', '--non-empty', '--delta-base-offset'];
  if (options.allowMissing) flags.push('--missing=allow-any');
  return from.run(['pack-objects', ...flags, baseName], { input: `${revisions.join('\n')}\n`, env: options.env });
}

/** The environment that makes git also read objects from these repositories. */
export function alternatesEnvironment(gitDirs: string[]) {
  const folders = gitDirs.map((gitDir) => gitQuoted(join(gitDir, 'objects')));
  return { GIT_ALTERNATE_OBJECT_DIRECTORIES: folders.join(':') };
}

/** Writes a repository's alternates file, so that it permanently reads objects from the repositories `alternates`. */
export function writeAlternates(machine: Machine, gitDir: string, alternates: string[]): Promise<void> {
  // git-lfs reads this file too, and understands no quotes.
  const lineOf = (path: string) => `${path.includes('\n') ? gitQuoted(path) : path}\n`;
  const lines = alternates.map((alternate) => lineOf(join(alternate, 'objects')));
  return machine.write(join(gitDir, 'objects/info/alternates'), lines.join(''));
}

export function packFolderOf(gitDir: string): string {
  return join(gitDir, 'objects/pack');
}

/** The file names of a repository's complete packs and their indexes. Skips a pack that a fetch is still writing. */
export async function listPackFiles(machine: Machine, gitDir: string): Promise<string[]> {
  const indexes = ((await machine.list(packFolderOf(gitDir))) ?? []).filter((name) => /^pack-\w+\.idx$/.test(name));
  return indexes.flatMap((index) => [index.replace(/idx$/, 'pack'), index]);
}

/** Whether a folder in `objects` is for loose objects. A mirror has those only if its remote speaks the dumb protocol. */
export function isLooseFolder(name: string): boolean {
  return /^[\da-f]{2}$/.test(name);
}

/** Copies the objects of `from` that `to` lacks. Hard links would let one workspace change the objects of the next. */
export async function copyObjects(machine: Machine, from: string, to: string): Promise<void> {
  const [packs, existing, folders = []] = await settleAll([
    listPackFiles(machine, from),
    listPackFiles(machine, to),
    machine.list(join(from, 'objects')),
    machine.makeFolder(packFolderOf(to)),
  ]);
  const loose = folders.filter(isLooseFolder);
  const paths = [...packs.filter((name) => !existing.includes(name)).map((name) => `pack/${name}`), ...loose];
  await settleAll(paths.map((path) => machine.copy(join(from, 'objects', path), join(to, 'objects', path))));
}

/** Whether a repository has every object that these revisions reach. */
export async function hasAllObjects(repository: Repository, revisions: string[]): Promise<boolean> {
  const input = `${revisions.join('\n')}\n`;
  return (
    (await repository.runIgnoringFailure(['rev-list', '--objects', '--quiet', '--stdin'], { input })) !== undefined
  );
}
