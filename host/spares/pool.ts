import { withDefaults, type LaunchRequest } from '../../contract/request.ts';
import { shortHash } from '../../system/home.ts';
import type { Host } from '../host.ts';
import type { LaunchRecord } from '../records/record.ts';
import { placeOnHost } from '../machines/location.ts';
import { stopAll } from '../processes/processes.ts';

/** A spare has a record as a launch has, with one run that no workflow knows. */
export type Spare = LaunchRecord & { spare: NonNullable<LaunchRecord['spare']> };

/** What this worker knows of spares beyond their records. */
export function createShelf() {
  return {
    making: new Set<string>(),
    /** These are launches' workspaces now, and need not be read again. */
    taken: new Set<string>(),
    /** The recipes that launches have had lately. */
    seen: new Set<string>(),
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

/** Gives `work` the spares that no launch has taken, the newest first, while nobody else takes or withdraws one. */
export function onShelf<T>(host: Host, work: (spares: Spare[]) => Promise<T>, signal?: AbortSignal): Promise<T> {
  const { taken } = host.shelf;
  const read = async () => {
    const spares: Spare[] = [];
    for (const id of (await host.machine.list(host.home.spares)) ?? []) {
      const record = taken.has(id) ? undefined : await readSpare(host, id);
      if (record?.spare.takenBy !== undefined) taken.add(id);
      else if (record) spares.push(record);
    }
    return work(spares.sort((a, b) => (b.spare.readyAt ?? 0) - (a.spare.readyAt ?? 0)));
  };
  return host.repositories(host.home.spares, read, signal);
}

/** One whose record cannot be read may be a launch's workspace by now, so it is left alone. */
async function readSpare({ records }: Host, id: string): Promise<Spare | undefined> {
  const record = await records.read(id).catch(() => undefined);
  return record?.spare && { ...record, spare: record.spare };
}

export function isReady({ spare }: Spare): boolean {
  return spare.readyAt !== undefined;
}

/** Keeps launches from taking it. Its files go later, so that no launch waits for that. */
export async function withdrawSpare({ records }: Host, id: string): Promise<void> {
  await records.update(id, ({ spare }) => delete spare?.readyAt);
}

export async function discardSpare(host: Host, id: string): Promise<void> {
  const { machine, home, shelf } = host;
  await stopAll(host, placeOnHost(host, id), new AbortController().signal);
  await machine.remove(home.workspace(id));
  await machine.remove(home.launch(id));
  shelf.taken.delete(id);
}

/** Discards the spares that were withdrawn, or that a crash left unfinished. */
export async function discardUnready(host: Host): Promise<void> {
  // Asked first: one that is finished meanwhile must not be taken for unfinished.
  const making = new Set(host.shelf.making);
  const isUnready = (it: Spare) => !isReady(it) && !making.has(it.id) && !host.shelf.making.has(it.id);
  for (const { id } of await onShelf(host, (spares) => Promise.resolve(spares.filter(isUnready))))
    await discardSpare(host, id);
}

/** Discards those too, what is left of those whose launch is gone, and those made up to `madeBy`, whose ids it returns. */
export async function tidySpares(host: Host, { madeBy = 0, dryRun = false } = {}): Promise<string[]> {
  const { old, taken } = await onShelf(host, async (spares) => {
    const ids = spares.flatMap(({ id, spare }) => ((spare.readyAt ?? Infinity) <= madeBy ? [id] : []));
    for (const id of dryRun ? [] : ids) await withdrawSpare(host, id);
    return { old: ids, taken: [...host.shelf.taken] };
  });
  if (dryRun) return old;
  await discardUnready(host);
  for (const id of taken) {
    const { takenBy } = (await readSpare(host, id))?.spare ?? {};
    const isOthers = (taker?: LaunchRecord) => taker?.workspace?.spare !== id;
    if (takenBy !== undefined && (await host.records.read(takenBy).then(isOthers, () => false)))
      await discardSpare(host, id);
  }
  return old;
}
