import { randomUUID } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { link, open, readdir, rename, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import {
  removeIfEmpty,
  errorCode,
  ifPresent,
  makeFolderDurably,
  readText,
  syncFolder,
  writeDurably,
} from '../../../system/files.ts';
import type { Backend, ListedObject } from './backend.ts';

/** Without this file, the folder is taken for the empty mount point of a file system that is not mounted. */
const MARKER = 'slipway-storage';

/**
 * Keeps each object as a file. The file system must support hard links, as NFS does. In the file `notePath`, the host notes
 * that it has used the folder.
 */
export function folderBackend(root: string, notePath: string): Backend {
  let checking: Promise<void> | undefined;

  async function checkFolder(): Promise<void> {
    const isKnown = (await readText(notePath)) === root;
    if (!(await unlessMissing(stat(join(root, MARKER))))) {
      if (isKnown)
        throw new Error(
          `its file ${MARKER} is gone. Mount the folder again, or create that file if you have emptied it.`,
        );
      if (!(await ifPresent(stat(dirname(root))))) throw new Error(`${dirname(root)} does not exist.`);
      await writeDurably(join(root, MARKER), '');
    }
    if (!isKnown) await writeDurably(notePath, root);
  }

  /** Calls share one check, because each call to a mount that hangs takes one of Node's four threads for files. */
  const checked =
    <Args extends unknown[], T>(call: (...args: Args) => Promise<T>) =>
    async (...args: Args) => {
      await (checking ??= checkFolder().finally(() => (checking = undefined)));
      return call(...args);
    };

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

  const backend: Backend = {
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
      for (let folder = dirname(key); folder.includes('/'); folder = dirname(folder))
        await removeIfEmpty(join(root, folder));
    },
  };
  const { put, create, get, remove } = backend;
  return {
    put: checked(put),
    create: checked(create),
    get: checked(get),
    list: checked(list),
    remove: checked(remove),
  };
}

/** Unlike `ifPresent`, this fails if a file is in the place of a folder: the storage is then not what it should be. */
function unlessMissing<T>(operation: Promise<T>): Promise<T | undefined> {
  return operation.catch((error: unknown) => {
    if (errorCode(error) !== 'ENOENT') throw error;
    return undefined;
  });
}
