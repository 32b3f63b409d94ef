import { randomBytes } from 'node:crypto';
import { readText, writeDurably } from '../../system/files.ts';
import type { Home } from '../../system/home.ts';

/** Reads a random value from its file. The first call generates the value and saves it. */
export async function readOrCreateRandom(path: string, bytes: number): Promise<string> {
  const saved = (await readText(path))?.trim();
  if (saved) return saved;
  const value = randomBytes(bytes).toString('hex');
  await writeDurably(path, `${value}\n`);
  return value;
}

/**
 * The host's id is saved on disk, so that it is the same after a restart, and in a new container on the same volume.
 */
export function readHostId(home: Home): Promise<string> {
  return readOrCreateRandom(home.hostId, 6);
}
