import { join } from 'node:path';
import type { Machine } from '../../system/machine.ts';

/** Removes the lock files that a killed git left in a git directory. No other git may be running there. */
export async function removeStaleLocks(machine: Machine, folder: string): Promise<void> {
  for (const name of (await machine.list(folder)) ?? []) {
    if (name.endsWith('.lock')) await machine.remove(join(folder, name));
    else if (name !== 'objects') await removeStaleLocks(machine, join(folder, name));
  }
}
