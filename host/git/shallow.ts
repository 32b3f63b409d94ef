import { join } from 'node:path';
import type { Machine } from '../../system/machine.ts';

/** The commits at which a shallow repository's history ends. */
export async function readCuts(machine: Machine, gitDir: string | undefined): Promise<string[]> {
  const path = join(gitDir ?? '', 'shallow');
  const text = gitDir !== undefined && (await machine.kindOf(path)) === 'file' ? await machine.read(path) : undefined;
  return text?.match(/^[\da-f]{40,64}$/gm) ?? [];
}

export async function addCuts(machine: Machine, gitDir: string, cuts: string[]): Promise<void> {
  if (cuts.length === 0) return;
  const path = join(gitDir, 'shallow');
  const all = new Set([...(await readCuts(machine, gitDir)), ...cuts]);
  await machine.write(`${path}.new`, [...all].map((commit) => `${commit}\n`).join(''));
  await machine.move(`${path}.new`, path);
}
