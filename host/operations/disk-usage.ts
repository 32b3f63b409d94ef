import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { milliseconds } from '../../contract/duration.ts';
import { messageOf } from '../../contract/failure.ts';
import { shorten } from '../../contract/text.ts';
import type { DiskOptions, DiskUsage } from '../../contract/usage.ts';
import { freeBytes } from '../../system/disk-reserve.ts';
import { ifPresent } from '../../system/files.ts';
import type { Home } from '../../system/home.ts';
import { launchName } from '../../system/launch-name.ts';
import type { Machine } from '../../system/machine.ts';
import type { Capacity } from '../lifecycle/capacity.ts';
import { spareIdOf } from '../records/record.ts';
import type { RecordStore } from '../records/store.ts';
import { foldersOf } from '../sandbox/folders.ts';
import type { SparePool } from '../spares/pool.ts';
import { DEFAULT_GC_AGE, findReasonToKeep, type KeepDependencies } from './reason-to-keep.ts';

interface DiskDependencies extends KeepDependencies {
  home: Home;
  hostName: string;
  machine: Machine;
  records: Pick<RecordStore, 'read' | 'ids'>;
  sparePool: Pick<SparePool, 'cleanUp'>;
  capacity: Pick<Capacity, 'isShortOfDisk'>;
}

const MAX_LISTED_LAUNCHES = 20;
const PATHS_PER_CALL = 200;

/** Measures what this host stores, and what `gc` would remove of it. It changes nothing. */
export async function measureDisk(
  dependencies: DiskDependencies,
  { olderThan = DEFAULT_GC_AGE }: DiskOptions,
  runOptions: { signal: AbortSignal; workflowRunId: string },
): Promise<DiskUsage> {
  const { home, records, machine, sparePool, capacity } = dependencies;
  const list = async (folder: string) => (await ifPresent(readdir(folder))) ?? [];
  const launches = [];
  let remoteCount = 0;
  for (const id of await records.ids()) {
    const record = await records.read(id).catch(() => undefined);
    const { workspace, remote } = record ?? {};
    const spare = record && spareIdOf(record);
    const hasWorkspace = workspace !== undefined && workspace.state !== 'removed';
    if (hasWorkspace && remote && remote.profile.type !== 'sandbox') remoteCount++;
    const { files, state } = foldersOf(home, launchName(id));
    const workspaces = remote
      ? [files, state, ...(spare === undefined ? [] : [foldersOf(home, spare).files])]
      : [hasWorkspace ? workspace.path : home.workspace(id)];
    const kept = await findReasonToKeep(dependencies, id, { olderThan }, runOptions).catch(messageOf);
    runOptions.signal.throwIfAborted();
    launches.push({ id, kept, workspaces, spare });
  }
  // A launch keeps the folders of the spare that it has taken.
  const taken = new Set(launches.map(({ spare }) => spare));
  const spareFolders = (ids: string[]) =>
    ids.flatMap((id) => [home.launch(id), home.workspace(id), foldersOf(home, id).files]);
  const ownFolders = ({ id, spare }: { id: string; spare?: string }) =>
    [id, ...(spare === undefined ? [] : [spare])].map(home.launch);
  const oldSpares = await sparePool.cleanUp({ readyBy: Date.now() - milliseconds(olderThan), dryRun: true });
  const removable = launches.filter(({ kept }) => kept === undefined);
  // These have hard links to the same packs, which `du` counts once only within one call.
  const withPacks = [home.cache, home.sharedHistories, home.snapshotStores];
  const counted = [home.launches, home.spares, home.sandboxes, home.workspaces, ...withPacks];
  const parts: [name: string, paths: string[], freeable: string[]][] = [
    ['workspaces', launches.flatMap((it) => it.workspaces), removable.flatMap((it) => it.workspaces)],
    ['records and logs', launches.flatMap(ownFolders), removable.flatMap(ownFolders)],
    ['spares', spareFolders((await list(home.spares)).filter((id) => !taken.has(id))), spareFolders(oldSpares)],
    ['cache', [home.cache, home.sharedHistories], (await capacity.isShortOfDisk()) ? [home.cache] : []],
    ['snapshots', [home.snapshotStores], []],
    ['other', (await list(home.root)).map((name) => join(home.root, name)).filter((it) => !counted.includes(it)), []],
  ];

  const { sizes, isComplete } = await sizesOf(
    machine,
    [...new Set([...withPacks, ...parts.flatMap(([, paths]) => paths)])],
    runOptions.signal,
  );
  const sum = (paths: string[]) => paths.reduce((total, path) => total + (sizes.get(path) ?? 0), 0);
  return {
    host: dependencies.hostName,
    parts: parts.map(([name, paths, freeable]) => ({ name, bytes: sum(paths), freeable: sum(freeable) })),
    launches: launches
      .map((it) => ({
        id: it.id,
        bytes: sum([...it.workspaces, ...ownFolders(it)]),
        kept: it.kept && shorten(it.kept, 300),
      }))
      .sort((a, b) => b.bytes - a.bytes)
      .slice(0, MAX_LISTED_LAUNCHES),
    free: await freeBytes(home),
    warnings: [
      ...(remoteCount > 0 ? [`Workspaces on other machines or in containers are not measured: ${remoteCount}.`] : []),
      ...(isComplete ? [] : ['Some folders could not be read, so the sizes are too low.']),
    ],
  };
}

/** The disk space of each path, by `du`. A path that does not exist has no entry. */
async function sizesOf(machine: Machine, paths: string[], signal: AbortSignal) {
  const sizes = new Map<string, number>();
  const env = { PATH: (await machine.env()).PATH, LC_ALL: 'C' };
  let isComplete = true;
  for (let start = 0; start < paths.length; start += PATHS_PER_CALL) {
    const argv = ['du', '-sk', ...paths.slice(start, start + PATHS_PER_CALL)] as const;
    const { status, stdout, stderr } = await machine.run({ argv, env, signal });
    if (typeof status !== 'number') throw new Error(`The program du could not be run: it is ${status}.`);
    for (const [, kibibytes, path = ''] of stdout.matchAll(/^(\d+)\t(.*)$/gm))
      sizes.set(path, Number(kibibytes) * 1024);
    isComplete &&= stderr.split('\n').every((line) => line === '' || line.endsWith('No such file or directory'));
  }
  return { sizes, isComplete };
}
