import { join } from 'node:path';
import type { Repository } from './git.ts';

/**
 * Writes what `revisions` reach, in `from`, as one pack into the repository `to`. Unlike a fetch it starts no git in
 * the repository that lends the objects, so it neither runs that one's programs nor minds who owns it.
 */
export async function sendObjects(from: Repository, to: string, revisions: string[]): Promise<void> {
  const args = [
    'pack-objects',
    '--quiet',
    '--revs',
    '--non-empty',
    '--delta-base-offset',

    join(to, 'objects/pack/pack'),
  ];
  await from.run(args, { input: `${revisions.join('\n')}\n` });
}

/** The variable by which git also reads these repositories' objects. */
export function alsoReading(gitDirs: string[]) {
  const quote = (path: string) => `"${path.replace(/["\\]/g, '\\$&')}"`;
  return { GIT_ALTERNATE_OBJECT_DIRECTORIES: gitDirs.map((gitDir) => quote(join(gitDir, 'objects'))).join(':') };
}
