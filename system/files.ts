import { randomUUID } from 'node:crypto';
import { existsSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';

/** The `code` of a system error, such as `ENOENT`. */
export function errorCode(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** Undefined where the file or folder is not there. Any other error is still thrown. */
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

const DURABLE = { mode: 0o600, flush: true };

/**
 * A reader sees the old file or the new one, whole, also after a crash. Only the owner may read it. write-file-atomic
 * and atomically will not do: they take a write that a full disk has cut short for a whole one.
 */
export async function writeDurably(path: string, text: string): Promise<void> {
  if (!existsSync(dirname(path))) await makeFolder(dirname(path));
  const part = `${path}.${randomUUID()}`;
  try {
    await writeFile(part, text, DURABLE);
    await rename(part, path);
  } catch (error) {
    rmSync(part, { force: true });
    throw error;
  }
}

/** The same, in a folder that exists. */
export function writeDurablySync(path: string, text: string): void {
  const part = `${path}.${randomUUID()}`;
  try {
    writeFileSync(part, text, DURABLE);
    renameSync(part, path);
  } finally {
    rmSync(part, { force: true });
  }
}

/** The top of the checkout that a folder is in. */
export function enclosingCheckout(start = process.cwd()): string | undefined {
  for (let folder = start; ; folder = dirname(folder)) {
    if (existsSync(join(folder, '.git'))) return folder;
    if (folder === dirname(folder)) return undefined;
  }
}

/** A stream's bytes. It stops reading once they are over `most`, so a longer answer means too many. */
export async function readUpTo(stream: AsyncIterable<Buffer>, most: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    chunks.push(chunk);
    if ((size += chunk.length) > most) break;
  }
  return Buffer.concat(chunks);
}
