// The keys and the JSON objects of the shared storage. docs/storage.md describes them.
import { basename } from 'node:path';
import * as z from 'zod';
import type { Home } from '../../system/home.ts';
import { launchName } from '../../system/launch-name.ts';
import type { LaunchRecord } from '../records/record.ts';

export const LAUNCHES = 'launches/';
export const REPOSITORIES = 'repositories/';

/** An id can be used again after `rm`, so a launch is stored under its name and the id of its first run. */
export interface StorageKey {
  name: string;
  firstRunId: string;
}

export interface LaunchKey extends StorageKey {
  id: string;
}

const objectId = z.string().regex(/^[\da-f]{40}(?:[\da-f]{24})?$/);
/** A path that stays inside the folder that it is relative to. */
const relativePath = z.string().refine((path) => path.split('/').every((name) => !['', '.', '..'].includes(name)));

export const ownerSchema = z.object({
  hostId: z.string(),
  host: z.string(),
  /** When the launch was first recorded. It orders the launches that have had one id. */
  createdAt: z.number(),
  executor: z.string(),
});

const gitSchema = z.object({
  /** A bundle with the whole history of one commit, which launches of the same repository share. */
  base: z.object({ key: relativePath, commit: objectId }),
  /** Each of these builds on the base and on the bundles before it, and has one tip. */
  bundles: z.array(z.object({ key: relativePath, tip: objectId })),
  /** The launch's refs in the snapshot store. */
  refs: z.record(z.string().startsWith('refs/slipway/'), objectId),
  /** The commits that the record names, and that no ref reaches. */
  commits: z.array(objectId),
  shallow: z.array(objectId),
  /** Whether the bundles also hold checkpoints that are no longer needed. */
  hasOutdated: z.boolean(),
});

const fileSchema = z.object({
  /** The objects that hold the file, one after the other. */
  keys: z.array(relativePath),
  size: z.int(),
  sha256: z.string(),
  modifiedAt: z.number(),
});

/** All that one owner has stored of a launch. It is written last, so it names only objects that exist. */
export const manifestSchema = z.object({
  savedAt: z.number(),
  /** The launch's record, in its own format. Absent once the launch was removed, and for a former owner's later work. */
  record: z.unknown().optional(),
  git: gitSchema.optional(),
  /** By their path in the launch's folder. Those in `lfs/` belong in the snapshot store instead. */
  files: z.record(relativePath, fileSchema),
});

export type Owner = z.infer<typeof ownerSchema>;
export type Manifest = z.infer<typeof manifestSchema>;
export type StoredGit = z.infer<typeof gitSchema>;
export type StoredFile = z.infer<typeof fileSchema>;

export function launchKeyOf({ id, runs: [first] }: LaunchRecord): LaunchKey {
  return { id, name: launchName(id), firstRunId: first.id };
}

/** The keys of one launch. Each owner writes only below its own prefix, so none can overwrite another's objects. */
export function keysOf({ name, firstRunId }: StorageKey) {
  const prefix = `${LAUNCHES}${name}/${firstRunId}/`;
  return {
    prefix,
    owner: (number: number) => `${prefix}owners/${number}`,
    removed: `${prefix}removed`,
    data: (number: number) => `${prefix}${number}/`,
    isData: (key: string) => /^\d+\//.test(key.slice(prefix.length)),
    /** For the work that an owner had beyond its last upload, when it found that it had been replaced. */
    lateData: (number: number) => `${prefix}${number}-late/`,
  };
}

export function manifestKey(dataPrefix: string): string {
  return `${dataPrefix}manifest`;
}

export function newObjectKey(dataPrefix: string): string {
  return dataPrefix + crypto.randomUUID();
}

export function basesPrefix(home: Home, repo: string): string {
  return `${REPOSITORIES}${basename(home.snapshotStore(repo), '.git')}/`;
}

/** The keys of the objects that a manifest names, but for its base. */
export function objectsOf({ git, files }: Pick<Manifest, 'git' | 'files'>): string[] {
  return [...(git?.bundles ?? []).map(({ key }) => key), ...Object.values(files).flatMap(({ keys }) => keys)];
}
