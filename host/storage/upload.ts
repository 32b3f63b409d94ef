// One upload brings the storage up to date with one launch.
import { join } from 'node:path';
import * as z from 'zod';
import { LaunchFailure } from '../../contract/failure.ts';
import { readText, writeDurably } from '../../system/files.ts';
import { shortHash, type Home } from '../../system/home.ts';
import type { KeyedMutex } from '../../system/keyed-mutex.ts';
import type { Machine } from '../../system/machine.ts';
import { withDeadline } from '../../system/promises.ts';
import { waitingFor } from '../../system/waits.ts';
import { createGit } from '../git/git.ts';
import { checkpointOf, lastRun, ownerNumberOf, type LaunchRecord } from '../records/record.ts';
import { basesPrefix, keysOf, launchKeyOf, manifestKey, manifestSchema, objectsOf, type Manifest } from './layout.ts';
import { listLaunch, type Listing } from './listing.ts';
import { readLocalGit } from './local-git.ts';
import type { Storage } from './objects/storage.ts';
import { listLaunchFiles, uploadFiles, type LocalFile } from './upload-files.ts';
import { uploadGit } from './upload-git.ts';

export interface UploadDependencies {
  home: Home;
  machine: Machine;
  marker: string;
  hostId: string;
  hostName: string;
  storageName: string;
  withBaseLock: KeyedMutex;
}

export interface UploadContext {
  storage: Storage;
  signal: AbortSignal;
}

/** A launch that waits for another's upload of a long history gives its turn to other launches. */
const BASE_WAIT = { ms: 5000, reason: new Error("The repository's history is still being uploaded.") };

/** Another host owns the launch now, or has removed it. */
export class NotOwnerError extends LaunchFailure {}

/** The host's note of its last upload. `digests` has one for each part of the launch that a result can name as pending. */
const uploadedSchema = z.object({
  destination: z.string(),
  manifest: manifestSchema,
  digests: z.record(z.string(), z.string()),
});

/** Throws unless the listing shows that the launch is still this host's. */
export function requireOwnership(record: LaunchRecord, { ownerNumber, isRemoved }: Listing): void {
  if (isRemoved || ownerNumber > ownerNumberOf(record)) throw notOwner(record.id, isRemoved ? 'removed' : 'taken over');
}

export function notOwner(id: string, fate: 'removed' | 'taken over'): NotOwnerError {
  return new NotOwnerError('HOST_LOST', `The launch ${id} was ${fate} by another host while this one was away.`, {
    hint: 'Run the command again. It then goes to the new owner.',
  });
}

/** Returns whether a further upload would make the stored launch smaller. `listing` must be of this moment. */
export async function uploadLaunch(
  dependencies: UploadDependencies,
  context: UploadContext,
  record: LaunchRecord,
  listing: Listing,
): Promise<boolean> {
  const { home, hostId, hostName } = dependencies;
  const { storage } = context;
  const [layout, number] = [keysOf(listing), ownerNumberOf(record)];
  requireOwnership(record, listing);
  if (listing.ownerNumber < number) {
    const { steps, request } = record.runs[0];
    const createdAt = Object.values(steps)[0]?.startedAt ?? Date.now();
    const owner = { hostId, host: hostName, createdAt, executor: request.executor ?? 'local' };
    await storage.createJson(layout.owner(number), owner);
  }

  const files = await listLaunchFiles(home, record.id);
  const earlier = (await readUploaded(dependencies, record))?.manifest;
  // Someone may have deleted objects from the storage.
  const stored = earlier && objectsOf(earlier).every((key) => listing.keys.includes(key)) ? earlier : undefined;
  const dataPrefix = layout.data(number);
  const manifest = await uploadData(dependencies, context, record, { dataPrefix, files, stored });
  await storage.writeJson(manifestKey(dataPrefix), { ...manifest, record });
  // A new owner may have read the previous manifest meanwhile. This work must then not count as uploaded.
  if (manifest.git?.bundles.at(-1)?.key !== stored?.git?.bundles.at(-1)?.key)
    requireOwnership(record, await listLaunch(storage, listing));
  const uploaded = { destination: destinationOf(dependencies, record), manifest, digests: digestsOf(record, files) };
  await writeDurably(uploadedPath(home, record.id), JSON.stringify(uploaded));

  // This manifest replaces those of earlier owners too.
  const needed = new Set([manifestKey(dataPrefix), ...objectsOf(manifest)]);
  await storage.remove(listing.keys.filter((key) => layout.isData(key) && !needed.has(key)));
  return manifest.git?.hasOutdated === true && lastRun(record).end !== undefined;
}

/** Stores the work of a launch that another host has taken over, apart from all that the new owner reads or writes. */
export async function uploadLateWork(dependencies: UploadDependencies, context: UploadContext, record: LaunchRecord) {
  const dataPrefix = keysOf(launchKeyOf(record)).lateData(ownerNumberOf(record));
  const manifest = await uploadData(dependencies, context, record, { dataPrefix, files: [] });
  await context.storage.writeJson(manifestKey(dataPrefix), manifest);
}

async function uploadData(
  { home, machine, marker, withBaseLock }: UploadDependencies,
  { storage, signal }: UploadContext,
  record: LaunchRecord,
  { dataPrefix, files, stored }: { dataPrefix: string; files: LocalFile[]; stored?: Manifest },
): Promise<Manifest> {
  const git = createGit(machine, { defaultErrorCode: 'SNAPSHOT_FAILED', signal, marker });
  const local = await readLocalGit({ git, machine }, home, record);
  const bases = basesPrefix(home, record.runs[0].request.repo);
  const storedGit =
    local &&
    (await uploadGit(
      {
        ...{ storage, local, dataPrefix, basesPrefix: bases, isAtRest: lastRun(record).end !== undefined },
        withBaseLock: (work) =>
          withDeadline(signal, BASE_WAIT, (limited) =>
            withBaseLock(bases, work, waitingFor("the repository's history", { signal: limited })),
          ),
      },
      stored?.git,
    ));
  return {
    savedAt: Date.now(),
    git: storedGit ?? stored?.git,
    files: await uploadFiles(storage, dataPrefix, [...files, ...(local?.lfsFiles ?? [])], stored?.files ?? {}),
  };
}

/** The parts of a launch that have changed since its last upload. It does not contact the storage. */
export async function findPendingParts(dependencies: UploadDependencies, record: LaunchRecord): Promise<string[]> {
  const { digests = digestsOf(undefined, []) } = (await readUploaded(dependencies, record)) ?? {};
  const current = digestsOf(record, await listLaunchFiles(dependencies.home, record.id));
  return Object.keys(current).filter((part) => current[part] !== digests[part]);
}

function digestsOf(record: LaunchRecord | undefined, files: LocalFile[]): Record<string, string> {
  const sizesIn = (prefix: string) => files.flatMap(({ name, size }) => (name.startsWith(prefix) ? [name, size] : []));
  const work = record && (checkpointOf(record)?.snapshot ?? record.snapshot);
  const parts = { record, work: work?.tree, conversation: sizesIn('conversations/'), log: sizesIn('log.') };
  return Object.fromEntries(Object.entries(parts).map(([name, part]) => [name, shortHash(JSON.stringify([part]))]));
}

async function readUploaded(dependencies: UploadDependencies, record: LaunchRecord) {
  const parse = (text = '{}') => uploadedSchema.parse(JSON.parse(text));
  // Without the note, everything is uploaded again.
  const uploaded = await readText(uploadedPath(dependencies.home, record.id))
    .then(parse)
    .catch(() => undefined);
  return uploaded?.destination === destinationOf(dependencies, record) ? uploaded : undefined;
}

function destinationOf({ storageName }: UploadDependencies, record: LaunchRecord): string {
  return `${storageName} ${ownerNumberOf(record)}`;
}

function uploadedPath(home: Home, id: string): string {
  return join(home.launch(id), 'uploaded.json');
}
