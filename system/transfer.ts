import { randomUUID } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import { rename, rm, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { watchFolder } from './changes.ts';
import { ifPresent, makeFolderDurably, syncFolder } from './files.ts';
import type { Content, ByteRange } from './machine.ts';

export async function download(
  path: string,
  { start = 0, maxBytes = Infinity, waitForGrowth, signal }: ByteRange = {},
): Promise<Content> {
  const size = Math.min(
    maxBytes,
    Math.max(0, (await (waitForGrowth ? awaitGrowth(path, start, signal) : stat(path))).size - start),
  );
  return { size, bytes: size === 0 ? Readable.from([]) : createReadStream(path, { start, end: start + size - 1 }) };
}

async function awaitGrowth(path: string, size: number, signal: AbortSignal | undefined) {
  for await (const _ of watchFolder(dirname(path), signal)) {
    const stats = await ifPresent(stat(path));
    if (stats && stats.size > size) return stats;
  }
  throw signal?.reason;
}

export async function upload(path: string, { size, bytes }: Content): Promise<void> {
  const temporaryPath = `${dirname(path)}/tmp_${randomUUID()}`;
  await makeFolderDurably(dirname(path));
  try {
    const file = createWriteStream(temporaryPath, { flush: true });
    await pipeline(bytes, file);
    if (file.bytesWritten !== size)
      throw new Error(`The upload of ${path} is incomplete: ${file.bytesWritten} of ${size} bytes arrived.`);
    await rename(temporaryPath, path);
    await syncFolder(dirname(path));
  } finally {
    await rm(temporaryPath, { force: true });
  }
}
