// What the storage has of a launch, and who owns it, as far as the keys of its objects tell.
import { launchName } from '../../system/launch-name.ts';
import {
  keysOf,
  LAUNCHES,
  manifestKey,
  manifestSchema,
  ownerSchema,
  type StorageKey,
  type Manifest,
  type Owner,
} from './layout.ts';
import { unreadable } from './objects/envelope.ts';
import type { Storage } from './objects/storage.ts';

export interface Listing extends StorageKey {
  keys: string[];
  /** The number of the current owner, from 1. It is 0 if the storage has nothing of the launch. */
  ownerNumber: number;
  isRemoved: boolean;
  /** The prefix of the latest owner that has stored a manifest. */
  dataPrefix: string | undefined;
  /** The numbers of the former owners that have stored later work. */
  lateOwners: number[];
}

export interface StoredLaunch extends Listing {
  id: string;
  owner: Owner;
}

export async function listLaunch(storage: Storage, key: StorageKey): Promise<Listing> {
  return toListing(
    key,
    (await storage.list(keysOf(key).prefix)).map((object) => object.key),
  );
}

/** Every stored launch, or those that have had this id. */
export async function listLaunches(storage: Storage, id?: string): Promise<Listing[]> {
  const byLaunch = new Map<string, string[]>();
  for (const { key } of await storage.list(id === undefined ? LAUNCHES : `${LAUNCHES}${launchName(id)}/`)) {
    const prefix = key.split('/').slice(1, 3).join('/');
    if (!byLaunch.has(prefix)) byLaunch.set(prefix, []);
    byLaunch.get(prefix)?.push(key);
  }
  return [...byLaunch].map(([prefix, keys]) => {
    const [name = '', firstRunId = ''] = prefix.split('/');
    return toListing({ name, firstRunId }, keys);
  });
}

function toListing({ name, firstRunId }: StorageKey, keys: string[]): Listing {
  const layout = keysOf({ name, firstRunId });
  const numbersIn = (pattern: RegExp) =>
    keys.flatMap((key) => pattern.exec(key.slice(layout.prefix.length))?.[1] ?? []).map(Number);
  const latestData = Math.max(0, ...numbersIn(/^(\d+)\/manifest$/));
  return {
    ...{ name, firstRunId, keys },
    ownerNumber: Math.max(0, ...numbersIn(/^owners\/(\d+)$/)),
    isRemoved: keys.includes(layout.removed),
    dataPrefix: latestData === 0 ? undefined : layout.data(latestData),
    lateOwners: numbersIn(/^(\d+)-late\/manifest$/),
  };
}

export async function readOwner(storage: Storage, launch: StorageKey, number: number): Promise<Owner> {
  const key = keysOf(launch).owner(number);
  const owner = await storage.readJson(key, ownerSchema);
  if (!owner) throw unreadable(key, 'is missing.');
  return owner;
}

export async function readManifest(storage: Storage, dataPrefix: string | undefined): Promise<Manifest | undefined> {
  return dataPrefix === undefined ? undefined : storage.readJson(manifestKey(dataPrefix), manifestSchema);
}

/**
 * The newest launch with this id, unless it was removed. With `knownHostId`, it must be one that this host has owned:
 * otherwise the launch that is meant never reached the storage, and the one that was found is an older one.
 */
export async function findStoredLaunch(storage: Storage, id: string, knownHostId?: string) {
  const launches: StoredLaunch[] = [];
  for (const listing of await listLaunches(storage, id))
    if (listing.ownerNumber > 0)
      launches.push({ ...listing, id, owner: await readOwner(storage, listing, listing.ownerNumber) });
  const [newest] = launches.sort((one, other) => other.owner.createdAt - one.owner.createdAt);
  if (newest?.dataPrefix === undefined || newest.isRemoved) return undefined;
  if (knownHostId === undefined || newest.owner.hostId === knownHostId) return newest;
  for (let number = newest.ownerNumber - 1; number > 0; number--)
    if ((await readOwner(storage, newest, number)).hostId === knownHostId) return newest;
  return undefined;
}

/** Makes a host the launch's next owner, unless another has become that first. Returns whichever did. */
export async function claimLaunch(storage: Storage, launch: StoredLaunch, host: Pick<Owner, 'host' | 'hostId'>) {
  const number = launch.ownerNumber + 1;
  const owner = { ...launch.owner, host: host.host, hostId: host.hostId };
  return (await storage.createJson(keysOf(launch).owner(number), owner)) ? owner : readOwner(storage, launch, number);
}
