// Like a host, the storage keeps the snapshots of a removed launch until `gc --snapshots` drops them.
import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { toFailure } from '../../contract/failure.ts';
import { ifPresent, readText, writeDurably } from '../../system/files.ts';
import type { Home } from '../../system/home.ts';
import { launchName } from '../../system/launch-name.ts';
import { SNAPSHOT_REFS } from '../snapshots/store-repository.ts';
import { keysOf, manifestKey, objectsOf, REPOSITORIES, type LaunchKey } from './layout.ts';
import { listLaunch, listLaunches, readManifest } from './listing.ts';
import type { Storage } from './objects/storage.ts';
import { MAX_BASE_AGE_MS } from './upload-git.ts';

const UPLOAD_MARGIN_MS = 24 * 3600 * 1000;

const pendingPath = (home: Home, { name, firstRunId }: LaunchKey) =>
  join(home.pendingRemovals, `${name}@${firstRunId}`);

/** Notes on the host that a launch is to be removed from the storage, which may be unreachable now. */
export function noteRemoval(home: Home, key: LaunchKey): Promise<void> {
  return writeDurably(pendingPath(home, key), key.id);
}

export async function listPendingRemovals(home: Home): Promise<LaunchKey[]> {
  const keys = [];
  for (const file of (await ifPresent(readdir(home.pendingRemovals))) ?? []) {
    const [, name, firstRunId] = /^(.+)@([\w-]+)$/.exec(file) ?? [];
    const id = name && (await readText(join(home.pendingRemovals, file)));
    if (id && firstRunId !== undefined) keys.push({ id, name, firstRunId });
  }
  return keys;
}

/** Deletes a launch's record, log and conversations from the storage, and then the host's note. */
export async function removeStoredLaunch(storage: Storage, home: Home, key: LaunchKey): Promise<void> {
  const layout = keysOf(key);
  const { keys, ownerNumber, dataPrefix } = await listLaunch(storage, key);
  if (ownerNumber > 0) {
    await storage.writeJson(layout.removed, {});
    const manifest = await readManifest(storage, dataPrefix).catch(ignoreDamage);
    const needed: string[] = [];
    if (manifest && dataPrefix !== undefined) {
      const files = Object.fromEntries(Object.entries(manifest.files).filter(([name]) => name.startsWith('lfs/')));
      const kept = { savedAt: manifest.savedAt, git: manifest.git, files };
      await storage.writeJson(manifestKey(dataPrefix), kept);
      needed.push(manifestKey(dataPrefix), ...objectsOf(kept));
    }
    await storage.remove(keys.filter((it) => layout.isData(it) && !needed.includes(it)));
  }
  await rm(pendingPath(home, key), { force: true });
}

/**
 * Deletes what is left of the launches that were removed and last saved before `cutoff`, and the bases from before then
 * that no launch needs. Returns the refs of their snapshots. In a dry run, the launches `removedIds` count as removed.
 */
export async function dropStoredSnapshots(
  storage: Storage,
  { cutoff, dryRun, removedIds }: { cutoff: number; dryRun: boolean; removedIds: string[] },
): Promise<string[]> {
  // These are listed first, so that a base which is uploaded meanwhile is not among them.
  const bases = await storage.list(REPOSITORIES);
  const [refs, neededBases] = [new Set<string>(), new Set<string | undefined>()];
  for (const launch of await listLaunches(storage)) {
    const layout = keysOf(launch);
    const isRemoved = launch.isRemoved || (dryRun && removedIds.map(launchName).includes(launch.name));
    const manifests = [];
    for (const prefix of [launch.dataPrefix, ...launch.lateOwners.map(layout.lateData)]) {
      const reading = readManifest(storage, prefix);
      manifests.push(await (isRemoved ? reading.catch(ignoreDamage) : reading));
    }
    if (!isRemoved || manifests.some((manifest) => manifest && manifest.savedAt > cutoff)) {
      for (const manifest of manifests) neededBases.add(manifest?.git?.base.key);
      continue;
    }
    for (const ref of manifests.flatMap((manifest) => Object.keys(manifest?.git?.refs ?? {})))
      if (ref.startsWith(SNAPSHOT_REFS)) refs.add(ref);
    // The marker goes last, so that a launch which is half deleted still counts as removed.
    if (!dryRun) await storage.remove([...launch.keys.filter((key) => key !== layout.removed), layout.removed]);
  }
  // Any launch may be choosing a recent base just now.
  const hasLaunches = (await listLaunches(storage)).some(({ isRemoved }) => !isRemoved);
  const baseCutoff = hasLaunches ? Math.min(cutoff, Date.now() - MAX_BASE_AGE_MS - UPLOAD_MARGIN_MS) : cutoff;
  const unused = bases.filter(({ key, modifiedAt }) => !neededBases.has(key) && modifiedAt <= baseCutoff);
  if (!dryRun) await storage.remove(unused.map(({ key }) => key));
  return [...refs];
}

function ignoreDamage(error: unknown): undefined {
  if (toFailure(error).code !== 'STORAGE_UNREADABLE') throw error;
}
