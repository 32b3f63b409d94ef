import { GitFailure } from '../git/failure.ts';
import { gitFoldersOf } from '../git/folders.ts';
import { importObjects } from '../git/objects.ts';
import { excluding } from '../git/repository.ts';
import { addShallowCommits, readShallowCommits } from '../git/shallow.ts';
import type { StoreRepository } from './store-repository.ts';

/** The repositories on a store's machine that may have a launch's history. */
export interface HistorySources {
  checkouts: string[];
  mirror: string;
}

/** Copies `head` and its history into a store from repositories on the same machine, except what `present` reaches. */
export async function copyHistory(
  store: StoreRepository,
  sources: HistorySources,
  head: string,
  present: string[],
): Promise<void> {
  const { machine, gitDir } = store;
  // The sources after the first supply the objects if the agent has damaged the workspace's .git.
  const checkouts = await Promise.all(sources.checkouts.map((path) => gitFoldersOf(machine, path)));
  const mirror = await machine.realPath(sources.mirror);
  const alternates = [...checkouts.map((folders) => folders?.common), mirror].filter((path) => path !== undefined);
  const copyDownTo = async (shallowCommits: string[]) => {
    const boundary = shallowCommits.map((commit) => `--shallow ${commit}`);
    const revisions = [...boundary, head, ...excluding(present)];
    await importObjects(store, alternates, revisions);
    await addShallowCommits(machine, gitDir, shallowCommits);
  };
  await copyDownTo(await readShallowCommits(machine, alternates[0])).catch((error: unknown) => {
    // A partial clone lacks the files of older commits. A snapshot needs only `head` itself.
    if (error instanceof GitFailure) return copyDownTo([head]);
    throw error;
  });
}
