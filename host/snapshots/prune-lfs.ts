import { lstat, readdir } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { ifPresent } from '../../system/files.ts';
import type { Home } from '../../system/home.ts';
import type { GitTools } from '../git/git.ts';
import { lfsObjectsInCommits } from '../git/lfs.ts';
import { readRefs, excluding } from '../git/repository.ts';
import type { RecordStore } from '../records/store.ts';
import { SETUP_REFS, SNAPSHOT_REFS } from './store-repository.ts';

interface PruneDependencies {
  home: Home;
  records: Pick<RecordStore, 'ids' | 'read'>;
}

/** Deletes a store's LFS files that were written before `before`, and that no snapshot or kept commit adds. */
export async function pruneLfsFiles(dependencies: PruneDependencies, tools: GitTools, gitDir: string, before: number) {
  const folder = join(gitDir, 'lfs/objects');
  const files = await ifPresent(readdir(folder, { recursive: true }));
  // If a record or a repository cannot be read, any file may still be needed.
  const needed = files && (await listNeededFiles(dependencies, tools, gitDir).catch(() => undefined));
  if (!needed) return;
  for (const file of files.filter((name) => /[\da-f]{64}$/.test(name) && !needed.has(basename(name))))
    if ((await lstat(join(folder, file))).mtimeMs < before) await tools.machine.remove(join(folder, file));
}

async function listNeededFiles({ home, records }: PruneDependencies, { git }: GitTools, gitDir: string) {
  const store = git.bare(gitDir);
  const oids = [];
  for (const commit of new Set((await readRefs(store, [SNAPSHOT_REFS, SETUP_REFS])).values()))
    oids.push(await lfsObjectsInCommits(store, [commit, `^${commit}^`]));
  for (const id of await records.ids()) {
    const { snapshot, checkout } = (await records.read(id)) ?? {};
    const heads = snapshot?.repo === gitDir ? (snapshot.work?.heads ?? []).filter((it) => it !== checkout?.head) : [];
    if (heads.length > 0 && checkout)
      oids.push(await lfsObjectsInCommits(git.bare(home.history(id)), [...heads, ...excluding([checkout.head])]));
  }
  return new Set(oids.flat());
}
