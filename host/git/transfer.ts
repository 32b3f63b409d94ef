import { createHash } from 'node:crypto';
import { join } from 'node:path';
import type { Repository, Tools } from './git.ts';
import { lfsObjectPath } from './lfs.ts';
import { packObjects } from './objects.ts';

/** Copies a file from one machine to another. It arrives whole, or not at all. */
export async function carryFile(from: Tools, source: string, to: Tools, target: string): Promise<void> {
  await to.machine.upload(target, await from.machine.download(source));
}

/** A repository, and the machine that it is on. */
export interface Store extends Tools {
  gitDir: string;
  repository: Repository;
}

/** As `sendObjects`, between two machines. The receiver works out each object's id itself, so none can be forged. */
export async function carryObjects(from: Store, to: Store, revisions: string[]): Promise<void> {
  const name = `tmp_${crypto.randomUUID()}`;
  // Git moves a new pack into place, which it cannot across file systems.
  const [parcel, arrival] = [join(from.gitDir, name), join(to.gitDir, 'objects', name)];
  try {
    await from.machine.makeFolder(parcel);
    const hash = await packObjects(from.repository, join(parcel, 'pack'), revisions);
    if (hash === '') return;
    await carryFile(from, join(parcel, `pack-${hash}.pack`), to, join(arrival, 'pack.pack'));
    const own = await to.repository.run(['index-pack', join(arrival, 'pack.pack')]);
    for (const ending of ['pack', 'idx']) {
      await to.machine.move(join(arrival, `pack.${ending}`), join(to.gitDir, `objects/pack/pack-${own}.${ending}`));
    }
  } finally {
    await Promise.all([from.machine.remove(parcel), to.machine.remove(arrival)]);
  }
}

/** Copies those of these LFS files that the one has, and the other lacks. */
export async function carryLfsFiles(from: Omit<Store, 'repository'>, to: Omit<Store, 'repository'>, oids: string[]) {
  for (const oid of oids) {
    const [source, target] = [lfsObjectPath(from.gitDir, oid), lfsObjectPath(to.gitDir, oid)];
    if ((await to.machine.kindOf(target)) || !(await from.machine.kindOf(source))) continue;
    const { size, bytes } = await from.machine.download(source);
    await to.machine.upload(target, { size, bytes: checked(bytes, oid) });
  }
}

async function* checked(bytes: AsyncIterable<Uint8Array>, oid: string): AsyncGenerator<Uint8Array> {
  const hash = createHash('sha256');
  for await (const chunk of bytes) {
    hash.update(chunk);
    yield chunk;
  }
  if (hash.digest('hex') !== oid) throw new Error(`The LFS file ${oid} is damaged.`);
}
