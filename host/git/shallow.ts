import { join } from 'node:path';
import { writeAtomically, type Machine } from '../../system/machine.ts';

/** The commits at which a shallow repository's history ends. */
export async function readShallowCommits(machine: Machine, gitDir: string | undefined): Promise<string[]> {
  const path = join(gitDir ?? '', 'shallow');
  const text = gitDir !== undefined && (await machine.kindOf(path)) === 'file' ? await machine.read(path) : undefined;
  return text?.match(/^[\da-f]{40,64}$/gm) ?? [];
}

export async function addShallowCommits(machine: Machine, gitDir: string, shallowCommits: string[]): Promise<void> {
  if (shallowCommits.length === 0) return;
  const path = join(gitDir, 'shallow');
  const all = new Set([...(await readShallowCommits(machine, gitDir)), ...shallowCommits]);
  await writeAtomically(machine, path, [...all].map((commit) => `${commit}\n`).join(''));
}

export function replaceShallowCommits(machine: Machine, gitDir: string, commits: string[]): Promise<void> {
  const path = join(gitDir, 'shallow');
  return commits.length > 0 ? machine.write(path, `${commits.join('\n')}\n`) : machine.remove(path);
}
