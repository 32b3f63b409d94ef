import { randomUUID } from 'node:crypto';
import { chmodSync, closeSync, existsSync, fsyncSync, mkdirSync, openSync, renameSync } from 'node:fs';
import { rmSync, statSync, writeFileSync } from 'node:fs';
import { mkdir, open, readFile, rename, rmdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';

/** The `code` of a system error, such as `ENOENT`. */
export function errorCode(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** Resolves with undefined if the operation fails because the file or folder does not exist. Rethrows other errors. */
export async function ifPresent<T>(operation: Promise<T>): Promise<T | undefined> {
  try {
    return await operation;
  } catch (error) {
    if (errorCode(error) === 'ENOENT' || errorCode(error) === 'ENOTDIR') return undefined;
    throw error;
  }
}

export function readText(path: string): Promise<string | undefined> {
  return ifPresent(readFile(path, 'utf8'));
}

export async function makeFolder(path: string): Promise<void> {
  await mkdir(path, { recursive: true, mode: 0o700 });
}

/** Creates a folder that every user can read, whatever the umask is. New parent folders are private. */
export function makeReadableFolder(folder: string): void {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  chmodSync(folder, 0o755);
}

const DURABLE = { mode: 0o600, flush: true };

/**
 * Replaces a file atomically: a reader sees either all of the old content or all of the new, even after a crash. Only
 * the owner can read the file. The packages write-file-atomic and atomically are not used, because they treat a partial
 * write on a full disk as a success.
 */
export async function writeDurably(path: string, text: string | Uint8Array): Promise<void> {
  await makeFolderDurably(dirname(path));
  const temporaryPath = `${path}.${randomUUID()}`;
  try {
    await writeFile(temporaryPath, text, DURABLE);
    await rename(temporaryPath, path);
  } catch (error) {
    rmSync(temporaryPath, { force: true });
    throw error;
  }
  await syncFolder(dirname(path));
}

/** The synchronous form of `writeDurably`. The folder must exist. */
export function writeDurablySync(path: string, text: string): void {
  const temporaryPath = `${path}.${randomUUID()}`;
  try {
    writeFileSync(temporaryPath, text, DURABLE);
    renameSync(temporaryPath, path);
  } finally {
    rmSync(temporaryPath, { force: true });
  }
  syncFolderSync(dirname(path));
}

/** Creates a folder and its parents, so that they survive a power cut. */
export async function makeFolderDurably(path: string): Promise<void> {
  if (existsSync(path)) return;
  await makeFolderDurably(dirname(path));
  await makeFolder(path);
  await syncFolder(dirname(path));
}

/** Writes a folder's entries to disk. Until then, a power cut can undo the creation or the renaming of a file in it. */
export async function syncFolder(path: string): Promise<void> {
  const folder = await open(path, 'r');
  await folder.sync().finally(() => folder.close());
}

export function syncFolderSync(path: string): void {
  const descriptor = openSync(path, 'r');
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** The root of the git checkout that contains `start`, if there is one. */
export function enclosingCheckout(start = process.cwd()): string | undefined {
  for (let folder = start; ; folder = dirname(folder)) {
    // An empty .git folder is no repository. Codex's sandbox can leave one in /tmp.
    const gitPath = join(folder, '.git');
    if (existsSync(join(gitPath, 'HEAD')) || (existsSync(gitPath) && statSync(gitPath).isFile())) return folder;
    if (folder === dirname(folder)) return undefined;
  }
}

/**
 * Reads a stream, and stops once it has more than `maxBytes`. A result that is longer than that means the stream was
 * too large.
 */
export async function readUpTo(stream: AsyncIterable<Buffer>, maxBytes: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    chunks.push(chunk);
    if ((size += chunk.length) > maxBytes) break;
  }
  return Buffer.concat(chunks);
}

export function removeIfEmpty(folder: string | Buffer): Promise<void> {
  return rmdir(folder).catch(() => undefined);
}
