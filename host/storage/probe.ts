import { randomUUID } from 'node:crypto';
import * as z from 'zod';
import { storageUnavailable, type StorageService } from './objects/storage.ts';

/** Tries each kind of request that a host makes. Returns a sentence for `doctor`, or throws. */
export async function probeStorage({ name, open }: StorageService, signal: AbortSignal): Promise<string> {
  const storage = open(signal);
  const prefix = `probes/${randomUUID()}/`;
  const key = `${prefix}object`;
  await storage.createJson(key, { attempt: 1 });
  try {
    await storage.createJson(key, { attempt: 2 });
    if ((await storage.readJson(key, z.object({ attempt: z.number() })))?.attempt !== 1)
      throw storageUnavailable(name, 'it ignores conditional writes, so two hosts could both own one launch.');
    if ((await storage.list(prefix)).length !== 1) throw storageUnavailable(name, 'it does not list a new object.');
  } finally {
    await storage.remove([key]);
  }
  return `${name} can be written, read, listed and cleaned, and has conditional writes.`;
}
