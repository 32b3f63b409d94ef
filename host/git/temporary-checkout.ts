import { join } from 'node:path';
import type { GitTools } from './git.ts';
import { writeAlternates } from './objects.ts';
import { initRepository } from './repository.ts';
import { addShallowCommits, readShallowCommits } from './shallow.ts';
import { transferObjects } from './transfer.ts';

/** Checks a commit out in a new repository that reads the objects of `source`. LFS files stay pointers. */
export async function createTemporaryCheckout(
  { git, machine }: GitTools,
  path: string,
  source: string,
  commit: string,
) {
  const gitDir = join(path, '.git');
  await machine.remove(path);
  await initRepository(git, path, commit);
  await writeAlternates(machine, gitDir, [source]);
  await addShallowCommits(machine, gitDir, await readShallowCommits(machine, source));
  await git.workTree(path).run(['switch', '--quiet', '--detach', commit]);
}

/** Like `createTemporaryCheckout`, on a machine that cannot read `source`. The commit's history is copied. */
export async function copyTemporaryCheckout(
  { git, machine }: GitTools,
  path: string,
  source: GitTools & { gitDir: string },
  commit: string,
) {
  const gitDir = join(path, '.git');
  await machine.remove(path);
  await initRepository(git, path, commit);
  await addShallowCommits(machine, gitDir, await readShallowCommits(source.machine, source.gitDir));
  const from = { machine: source.machine, gitDir: source.gitDir, repository: source.git.bare(source.gitDir) };
  await transferObjects(from, { machine, gitDir, repository: git.bare(gitDir) }, [commit]);
  await git.workTree(path).run(['switch', '--quiet', '--detach', commit]);
}
