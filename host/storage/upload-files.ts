import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { ifPresent } from '../../system/files.ts';
import type { Home } from '../../system/home.ts';
import { newObjectKey, type Manifest, type StoredFile } from './layout.ts';
import type { Storage } from './objects/storage.ts';

/** A file that has grown this often is stored again as one object. */
const MAX_SEGMENTS = 100;

export interface LocalFile {
  /** Its name in the manifest. */
  name: string;
  path: string;
  size: number;
  modifiedAt: number;
}

/** The files in a launch's folder that another host needs: the log, the ledger, earlier runs and conversations. */
export async function listLaunchFiles(home: Home, id: string): Promise<LocalFile[]> {
  const paths = [home.log(id), home.ledger(id)];
  for (const folder of [home.earlierRuns(id), home.conversations(id)])
    for (const entry of (await ifPresent(readdir(folder, { recursive: true, withFileTypes: true }))) ?? [])
      paths.push(join(entry.parentPath, entry.name));
  const files = await Promise.all(paths.sort().map((path) => describeFile(relative(home.launch(id), path), path)));
  return files.filter((file) => file !== undefined);
}

/** Undefined unless it is a file. */
export async function describeFile(name: string, path: string): Promise<LocalFile | undefined> {
  const stats = await ifPresent(stat(path));
  return stats?.isFile() ? { name, path, size: stats.size, modifiedAt: stats.mtimeMs } : undefined;
}

/** Uploads what `stored` lacks of these files. Of a file that has only grown, that is its new end. */
export async function uploadFiles(storage: Storage, dataPrefix: string, files: LocalFile[], stored: Manifest['files']) {
  const uploaded: Manifest['files'] = {};
  for (const file of files) uploaded[file.name] = await uploadFile(storage, dataPrefix, file, stored[file.name]);
  return uploaded;
}

async function uploadFile(
  storage: Storage,
  dataPrefix: string,
  file: LocalFile,
  stored?: StoredFile,
): Promise<StoredFile> {
  const { name, path, size, modifiedAt } = file;
  // An LFS file's name is the hash of its content.
  if (stored?.size === size && (stored.modifiedAt === modifiedAt || name.startsWith('lfs/'))) return stored;
  let hash = createHash('sha256');
  let position = 0;
  async function* readUpTo(end: number): AsyncGenerator<Buffer> {
    if (end === position) return;
    for await (const chunk of createReadStream(path, { start: position, end: end - 1 }) as AsyncIterable<Buffer>) {
      hash.update(chunk);
      position += chunk.length;
      yield chunk;
    }
  }

  let keys: string[] = [];
  if (stored && stored.size <= size && stored.keys.length < MAX_SEGMENTS) {
    for await (const _ of readUpTo(stored.size));
    if (hash.copy().digest('hex') === stored.sha256) keys = stored.keys;
    else [hash, position] = [createHash('sha256'), 0];
  }
  if (position < size) {
    const key = newObjectKey(dataPrefix);
    await storage.write(key, readUpTo(size));
    keys = [...keys, key];
  }
  return { keys, size: position, sha256: hash.digest('hex'), modifiedAt };
}
