import { randomUUID } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { link, open, readdir, rename, rm, rmdir, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { errorCode, ifPresent, makeFolderDurably, syncFolder } from '../../../system/files.ts';
import type { Backend, ListedObject } from './backend.ts';

/** Keeps each object as a file. The file system must support hard links, as NFS does. */
export function folderBackend(root: string): Backend {
  /** Writes a temporary file, which `publish` then gives its name. One that a crash leaves is listed, and so cleaned up. */
  async function write(key: string, content: AsyncIterable<Uint8Array>, signal: AbortSignal, publish: typeof link) {
    const path = join(root, key);
    const temporaryPath = `${path}.${randomUUID()}.tmp`;
    await makeFolderDurably(dirname(path));
    try {
      await pipeline(content, createWriteStream(temporaryPath, { flush: true, mode: 0o600 }), { signal });
      await publish(temporaryPath, path);
      await syncFolder(dirname(path));
    } finally {
      await rm(temporaryPath, { force: true });
    }
  }

  async function list(prefix: string, signal: AbortSignal): Promise<ListedObject[]> {
    const found = [];
    for (const name of (await unlessMissing(readdir(join(root, prefix)))) ?? []) {
      signal.throwIfAborted();
      const stats = await ifPresent(stat(join(root, prefix, name)));
      if (stats?.isDirectory()) found.push(...(await list(`${prefix}${name}/`, signal)));
      else if (stats) found.push({ key: prefix + name, modifiedAt: stats.mtimeMs });
    }
    return found;
  }

  return {
    put: (key, content, signal) => write(key, content, signal, rename),
    create: (key, content, signal) =>
      write(key, Readable.from([content]), signal, link).then(
        () => true,
        (error: unknown) => {
          if (errorCode(error) === 'EEXIST') return false;
          throw error;
        },
      ),
    get: async (key, signal) => (await unlessMissing(open(join(root, key))))?.createReadStream({ signal }),
    list,
    async remove(key) {
      await rm(join(root, key), { force: true });
      // Removing a folder fails unless it is empty.
      for (let folder = dirname(key); folder.includes('/'); folder = dirname(folder))
        if (
          !(await rmdir(join(root, folder)).then(
            () => true,
            () => false,
          ))
        )
          return;
    },
  };
}

/** Unlike `ifPresent`, this fails if a file is in the place of a folder: the storage is then not what it should be. */
function unlessMissing<T>(operation: Promise<T>): Promise<T | undefined> {
  return operation.catch((error: unknown) => {
    if (errorCode(error) !== 'ENOENT') throw error;
    return undefined;
  });
}
