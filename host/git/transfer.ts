import { createHash } from 'node:crypto';
import { join } from 'node:path';
import type { Machine } from '../../system/machine.ts';
import type { Repository } from './git.ts';
import { lfsObjectPath } from './lfs.ts';
import { packFolderOf, packObjects, type PackOptions } from './objects.ts';

/** A git directory, and the machine that it is on. */
export interface GitDirOnMachine {
  machine: Machine;
  gitDir: string;
}

export interface RepositoryOnMachine extends GitDirOnMachine {
  repository: Repository;
}

/** Copies a file from one machine to another. The file arrives complete, or not at all. */
export async function transferFile(from: Machine, source: string, to: Machine, target: string): Promise<void> {
  await to.upload(target, await from.download(source));
}

/**
 * Copies the objects that `revisions` reach, across file systems or machines. The receiver computes each object's id
 * itself, so the sender cannot forge one.
 */
export async function transferObjects(
  from: RepositoryOnMachine,
  to: RepositoryOnMachine,
  revisions: string[],
  options?: PackOptions,
) {
  const name = `tmp_${crypto.randomUUID()}`;
  // Both folders are inside the git directories, because git renames a new pack, which fails across file systems.
  const [outgoing, incoming] = [join(from.gitDir, name), join(to.gitDir, 'objects', name)];
  try {
    await from.machine.makeFolder(outgoing);
    const sentHash = await packObjects(from.repository, join(outgoing, 'pack'), revisions, options);
    if (sentHash === '') return;
    await transferFile(from.machine, join(outgoing, `pack-${sentHash}.pack`), to.machine, join(incoming, 'pack.pack'));
    const hash = await to.repository.run(['index-pack', join(incoming, 'pack.pack')]);
    for (const extension of ['pack', 'idx']) {
      const target = join(packFolderOf(to.gitDir), `pack-${hash}.${extension}`);
      await to.machine.move(join(incoming, `pack.${extension}`), target);
    }
  } finally {
    await Promise.all([from.machine.remove(outgoing), to.machine.remove(incoming)]);
  }
}

/** Copies each of these LFS objects that `from` has and `to` lacks, and verifies its content against its id. */
export async function transferLfsFiles(from: GitDirOnMachine, to: GitDirOnMachine, oids: string[]): Promise<void> {
  for (const oid of oids) {
    const [source, target] = [lfsObjectPath(from.gitDir, oid), lfsObjectPath(to.gitDir, oid)];
    if ((await to.machine.kindOf(target)) || !(await from.machine.kindOf(source))) continue;
    const { size, bytes } = await from.machine.download(source);
    await to.machine.upload(target, { size, bytes: verifyHash(bytes, oid) });
  }
}

export async function isLfsFileIntact({ machine, gitDir }: GitDirOnMachine, oid: string): Promise<boolean> {
  const hash = createHash('sha256');
  for await (const chunk of (await machine.download(lfsObjectPath(gitDir, oid))).bytes) hash.update(chunk);
  return hash.digest('hex') === oid;
}

async function* verifyHash(bytes: AsyncIterable<Uint8Array>, oid: string): AsyncGenerator<Uint8Array> {
  const hash = createHash('sha256');
  for await (const chunk of bytes) {
    hash.update(chunk);
    yield chunk;
  }
  if (hash.digest('hex') !== oid) throw new Error(`The LFS file ${oid} is damaged.`);
}
