import { withDefaults, type LaunchRequest } from '../../contract/request.ts';
import { shortHash } from '../../system/home.ts';
import type { Host } from '../host.ts';
import type { LaunchRecord } from '../records/record.ts';
import { placeOnHost } from '../runs/place.ts';
import { stopAll } from '../runs/stop.ts';

/** A spare has a record as a launch has, with one run that no workflow knows. */
export type Spare = LaunchRecord & { spare: NonNullable<LaunchRecord['spare']> };

/** What this worker knows of spares beyond their records. */
export function createShelf() {
  return {
    making: new Set<string>(),
    /** By recipe: why the last one could not be made. */
    failures: new Map<string, { at: number; message: string }>(),
  };
}

export type Shelf = ReturnType<typeof createShelf>;

export function takesSpares({ warm, executor = 'local', prepare }: LaunchRequest): boolean {
  return warm !== undefined && executor === 'local' && prepare === undefined;
}

/** The same for all requests whose warm script would leave the same workspace at the same commit. */
export function recipeKey(request: LaunchRequest): string {
  const { repo, warm, env, submodules, lfs, credentials } = withDefaults(request);
  return shortHash(JSON.stringify([repo, warm?.script, Object.entries(env).sort(), submodules, lfs, credentials]));
}

/** Gives `work` every spare, the newest first, while nobody else takes or discards one. */
export function onShelf<T>(host: Host, work: (spares: Spare[]) => Promise<T>, signal?: AbortSignal): Promise<T> {
  const read = async () => {
    const ids = (await host.machine.list(host.home.spares)) ?? [];
    // One whose record cannot be read may be a launch's workspace by now, so it is left alone.
    const records = await Promise.all(ids.map((id) => host.records.read(id).catch(() => undefined)));
    const spares = records.filter((record): record is Spare => record?.spare !== undefined);
    return work(spares.sort((a, b) => (b.spare.readyAt ?? 0) - (a.spare.readyAt ?? 0)));
  };
  return host.repositories(host.home.spares, read, signal);
}

export function isWaiting({ spare }: Spare): boolean {
  return spare.readyAt !== undefined && spare.takenBy === undefined;
}

export async function discardSpare(host: Host, id: string): Promise<void> {
  const { machine, home, records } = host;
  await records.update(id, ({ spare }) => delete spare?.readyAt).catch(() => undefined);
  await stopAll(host, placeOnHost(host, id), new AbortController().signal);
  await machine.remove(home.workspace(id));
  await machine.remove(home.launch(id));
}

interface Tidying {
  /** Waiting ones that were made before this go too. Their ids are returned. */
  madeBefore?: number;
  dryRun?: boolean;
}

/** Discards the spares that a crash left unfinished, and what is left of those whose launch is gone. */
export function tidySpares(host: Host, { madeBefore = 0, dryRun = false }: Tidying = {}): Promise<string[]> {
  const isOrphan = async ({ id, spare: { readyAt, takenBy } }: Spare) => {
    if (takenBy === undefined) return readyAt === undefined && !host.shelf.making.has(id);
    const isOthers = (taker?: LaunchRecord) => taker?.workspace?.spare !== id;
    return host.records.read(takenBy).then(isOthers, () => false);
  };
  return onShelf(host, async (spares) => {
    const old = spares.filter((it) => isWaiting(it) && (it.spare.readyAt ?? 0) <= madeBefore);
    for (const it of dryRun ? [] : spares)
      if (old.includes(it) || (await isOrphan(it))) await discardSpare(host, it.id);
    return old.map(({ id }) => id);
  });
}
