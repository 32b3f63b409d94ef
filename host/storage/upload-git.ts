// Snapshots and checkpoints do not descend from each other, so git could not bundle one as a change to the last. Each
// bundle therefore gets a tip of its own: a commit of the latest tree, whose parents are the previous tip and whatever is
// new. Git then leaves out what the previous tip has, and stores the changed files as deltas.
import { createReadStream } from 'node:fs';
import { rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { GitFailure } from '../git/failure.ts';
import { hasCommit, excluding } from '../git/repository.ts';
import { newObjectKey, type StoredGit } from './layout.ts';
import type { LocalGit } from './local-git.ts';
import type { Storage } from './objects/storage.ts';

/** After this many bundles, the launch's work is stored again as one, and its older checkpoints are dropped. */
const MAX_BUNDLES = 30;
/** A launch's first bundle has the commits since its base. So that it stays small, an older base is not used. */
export const MAX_BASE_AGE_MS = 7 * 24 * 3600 * 1000;
const MAX_BASES_TRIED = 20;

export interface GitUpload {
  storage: Storage;
  local: LocalGit;
  dataPrefix: string;
  basesPrefix: string;
  /** Whether no agent is running, so that no further checkpoint is to come. */
  isAtRest: boolean;
  /** Serialises the uploads of one repository's base. */
  withBaseLock: <T>(work: () => Promise<T>) => Promise<T>;
}

/** Uploads the git objects that `stored` lacks. */
export async function uploadGit(upload: GitUpload, stored: StoredGit | undefined): Promise<StoredGit> {
  const { local, isAtRest } = upload;
  const base =
    (await findBase(upload, stored?.base)) ??
    (await upload.withBaseLock(async () => (await findBase(upload, undefined)) ?? uploadBase(upload)));
  const usable = stored?.base.key === base.key && stored.bundles.length < MAX_BUNDLES ? stored : undefined;
  const commits = [...(local.checkpoint === undefined ? [] : [local.checkpoint]), ...local.agentCommits];
  const known = new Set(usable && [...Object.values(usable.refs), ...usable.commits]);
  const wanted = [...new Set([...Object.values(local.refs), ...commits])];
  const added = wanted.filter((object) => !known.has(object));
  const hasOutdated = usable !== undefined && (usable.hasOutdated || usable.commits.some((it) => !wanted.includes(it)));
  const state = { base, refs: local.refs, commits, shallow: local.shallow };

  const rethrowUnlessGit = (error: unknown) => {
    if (!(error instanceof GitFailure)) throw error;
  };
  if (usable && added.length === 0 && !(hasOutdated && isAtRest))
    return { ...state, bundles: usable.bundles, hasOutdated };
  // This fails if the previous tip's tree was in a checkpoint that has been deleted since.
  const next =
    usable &&
    added.length > 0 &&
    (await addBundle(upload, base.commit, added, usable.bundles.at(-1)?.tip).catch(rethrowUnlessGit));
  if (next) return { ...state, bundles: [...usable.bundles, next], hasOutdated };
  const whole = await addBundle(upload, base.commit, wanted).catch(rethrowUnlessGit);
  if (whole) return { ...state, bundles: [whole], hasOutdated: false };
  // In a partial clone, the agent's commits may lack files. The work is then stored without those commits.
  const isKept = (object: string) => !local.agentCommits.includes(object);
  const bundle = await addBundle(upload, base.commit, wanted.filter(isKept));
  return { ...state, commits: commits.filter(isKept), bundles: [bundle], hasOutdated: false };
}

/** The launch's base if the storage still has it, or else a recent one whose commit the host has. */
async function findBase({ storage, local, basesPrefix }: GitUpload, current: StoredGit['base'] | undefined) {
  const bases = await storage.list(basesPrefix);
  if (current && bases.some(({ key }) => key === current.key)) return current;
  const recent = bases.filter(({ modifiedAt }) => Date.now() - modifiedAt < MAX_BASE_AGE_MS);
  for (const { key } of recent.sort((one, other) => other.modifiedAt - one.modifiedAt).slice(0, MAX_BASES_TRIED)) {
    const commit = basename(key);
    if (/^[\da-f]+$/.test(commit) && (await hasCommit(local.repository, commit))) return { key, commit };
  }
  return undefined;
}

async function uploadBase({ storage, local, basesPrefix }: GitUpload): Promise<StoredGit['base']> {
  // A shallow history would be incomplete for the launches that know nothing of its boundary.
  const key = basesPrefix + local.head + (local.shallow.length > 0 ? `-${crypto.randomUUID()}` : '');
  await writeBundle(storage, local, key, local.head, []);
  return { key, commit: local.head };
}

async function addBundle(
  { storage, local, dataPrefix }: GitUpload,
  base: string,
  objects: string[],
  previousTip?: string,
) {
  const { repository } = local;
  const commitTree = (tree: string, parents: string[]) =>
    repository.run(['commit-tree', '-m', 'Stored work', ...[...new Set(parents)].flatMap((it) => ['-p', it]), tree]);
  const listing = await repository.run(['cat-file', '--batch-check'], { input: `${objects.join('\n')}\n` });
  const trees: string[] = listing.match(/^[\da-f]+(?= tree)/gm) ?? [];
  const parents = [previousTip ?? base];
  for (const object of objects) parents.push(trees.includes(object) ? await commitTree(object, []) : object);
  const bundle = { key: newObjectKey(dataPrefix), tip: await commitTree(local.tree, parents) };
  await writeBundle(storage, local, bundle.key, bundle.tip, [base, previousTip ?? base]);
  return bundle;
}

async function writeBundle(
  storage: Storage,
  { repository, gitDir }: LocalGit,
  key: string,
  tip: string,
  known: string[],
) {
  const [path, ref] = [join(gitDir, 'outgoing.bundle'), 'refs/heads/stored'];
  try {
    // Only one upload at a time uses this repository, so any lock was left by a git that was killed.
    for (const lock of [`${path}.lock`, join(gitDir, `${ref}.lock`)]) await rm(lock, { force: true });
    await repository.run(['update-ref', ref, tip]);
    await repository.run(['bundle', 'create', '--quiet', path, ref, ...excluding(known)]);
    await storage.write(key, createReadStream(path));
  } finally {
    await rm(path, { force: true });
  }
}
