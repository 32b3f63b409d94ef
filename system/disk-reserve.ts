// Freeing space takes space: the embedded Temporal server, the locks and the records all write before anything is
// deleted. So a worker keeps a few files that only take up room, and the commands that cure a full disk delete them.
import { randomFill } from 'node:crypto';
import { existsSync } from 'node:fs';
import { rm, statfs } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { LaunchFailure } from '../contract/failure.ts';
import { formatSize } from '../contract/size.ts';
import { ifPresent, writeDurably } from './files.ts';
import type { Home } from './home.ts';

/** Enough for the embedded stack to start, and to run a few workflows. */
const PART_BYTES = 4 * 1024 * 1024;
/** There are several, since something may go on filling the disk between two commands. */
const PARTS = ['1', '2', '3', '4'];

/** The free space for an ordinary user on the disk of Slipway's data. */
export async function freeBytes({ root }: Home): Promise<number> {
  const { bavail, bsize } = await statfs(root);
  return bavail * bsize;
}

/** Creates the parts of the reserve that are missing, as long as that leaves the disk far from full. */
export async function fillReserve(home: Home): Promise<void> {
  for (const path of PARTS.map((name) => join(home.reserve, name))) {
    if (existsSync(path) || (await freeBytes(home)) < 3 * PART_BYTES) continue;
    // Random bytes, since a file system may compress.
    await writeDurably(path, await promisify<Buffer, Buffer>(randomFill)(Buffer.allocUnsafe(PART_BYTES)));
  }
}

/**
 * Deletes one part of the reserve if the disk is full. An agent that is still filling the disk takes that space at once.
 * So half of the parts are only for a stop, and for starting the stack that a stop needs.
 */
export async function releaseReserve(home: Home, purpose: 'removal' | 'stop'): Promise<void> {
  const parts = purpose === 'stop' ? PARTS.toReversed() : PARTS.slice(0, PARTS.length / 2);
  const part = parts.map((name) => join(home.reserve, name)).find((path) => existsSync(path));
  if (part !== undefined && (await freeBytes(home)) < PART_BYTES / 2) await ifPresent(rm(part));
}

/** Whether there is too little space for the embedded stack to work. */
export async function isDiskFull(home: Home): Promise<boolean> {
  return existsSync(home.root) && (await freeBytes(home)) < PART_BYTES / 4;
}

/** Throws `DISK_FULL` if there is too little space for the embedded stack to start. */
export async function requireFreeSpace(home: Home): Promise<void> {
  if (await isDiskFull(home)) {
    throw new LaunchFailure(
      'DISK_FULL',
      `The disk of ${home.root} is full: ${formatSize(await freeBytes(home))} is free.`,
      {
        hint: 'Free a few megabytes on it. `slipway gc` and `slipway rm ID --force` can then free more.',
      },
    );
  }
}
