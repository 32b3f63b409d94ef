// All launches of a repository share its store, so one damaged file must not fail them all. Nothing is deleted here.
import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createInflate } from 'node:zlib';
import { errorCode } from '../../system/files.ts';
import { writeAtomically, type Machine } from '../../system/machine.ts';
import { GitFailure } from '../git/failure.ts';
import type { Git } from '../git/git.ts';
import { hasAllObjects, isLooseFolder, packFolderOf } from '../git/objects.ts';
import { initRepository, excluding } from '../git/repository.ts';
import { copyHistory, type HistorySources } from './copy-history.ts';
import { HEAD_REFS, type StoreRepository } from './store-repository.ts';

/** The folder in a store that holds what each repair set aside. */
export const DAMAGED_FOLDER = 'damaged';

/** The folder in `DAMAGED_FOLDER` for packs that are not unpacked yet, where the next repair finds them after a crash. */
export const UNRECOVERED_FOLDER = 'unrecovered';

const OBJECT_ID = /^[\da-f]{40,64}$/;

interface RepairSources extends HistorySources {
  /** Clones the mirror again, if origin can be reached. */
  renewMirror: () => Promise<void>;
}

type SetAside = (path: string) => Promise<string>;

/**
 * Sets aside a store's damaged files, recovers the objects that can still be read or copied from `sources`, and sets
 * aside the refs that remain incomplete. Returns the folder with all that, if anything was damaged.
 */
export async function repairStore(git: Git, store: StoreRepository, sources: RepairSources, anyObject: string) {
  const { machine, gitDir, repository } = store;
  if (!(await machine.kindOf(gitDir))) return undefined;
  const folder = join(gitDir, DAMAGED_FOLDER, new Date().toISOString().replaceAll(':', '-'));
  const setAside: SetAside = async (path) => {
    const target = join(folder, path.slice(gitDir.length + 1).replaceAll('/', '_'));
    await machine.makeFolder(folder);
    if (await machine.kindOf(path)) await machine.move(path, target);
    return target;
  };

  if ((await repository.runIgnoringFailure(['rev-parse', '--git-dir'])) === undefined) {
    for (const name of ['HEAD', 'config']) await setAside(join(gitDir, name));
    await initRepository(git, gitDir, anyObject, { isBare: true });
  }
  const refs = await readRefFiles(machine, gitDir);
  await setAsideLooseObjects(store, setAside);
  const unrecovered = join(gitDir, DAMAGED_FOLDER, UNRECOVERED_FOLDER);
  const { wasShared } = await setAsidePacks(store, setAside, unrecovered);
  if (wasShared) await sources.renewMirror();
  // The history comes first, so that only the objects of snapshots have to be unpacked one by one.
  const complete = await restoreHeads(store, sources, refs);
  for (const name of (await machine.list(unrecovered)) ?? []) {
    const inputFile = join(unrecovered, name);
    await repository.runIgnoringFailure(['unpack-objects', '-q', '-r'], { inputFile });
    await machine.makeFolder(folder);
    await machine.move(inputFile, join(folder, name));
  }

  const broken = new Map<string, string>();
  for (const [ref, object] of refs) if (!(await isComplete(store, object, complete))) broken.set(ref, object);
  if (broken.size > 0 || (await repository.runIgnoringFailure(['for-each-ref', '--count=1'])) === undefined) {
    const listOf = (entries: [string, string][]) => entries.map(([ref, object]) => `${object} ${ref}\n`).join('');
    await machine.write(join(folder, 'refs'), listOf([...broken]));
    await writeAtomically(machine, join(gitDir, 'packed-refs'), listOf([...refs].filter(([ref]) => !broken.has(ref))));
    for (const ref of broken.keys()) await machine.remove(join(gitDir, ref));
  }
  return (await machine.kindOf(folder)) && folder;
}

/** Reads the refs from their files, because git gives up at the first one that is damaged. */
async function readRefFiles(machine: Machine, gitDir: string): Promise<Map<string, string>> {
  const packed = (await machine.read(join(gitDir, 'packed-refs'))) ?? '';
  const refs = new Map(
    [...packed.matchAll(/^([\da-f]{40,64}) (refs\/\S+)\n/gm)].map(([, object = '', ref = '']) => [ref, object]),
  );
  async function readLoose(ref: string): Promise<void> {
    const names = await machine.list(join(gitDir, ref));
    for (const name of names ?? []) if (!name.endsWith('.lock')) await readLoose(`${ref}/${name}`);
    if (!names) refs.set(ref, (await machine.read(join(gitDir, ref)))?.trim() ?? '');
  }
  await readLoose('refs');
  return refs;
}

/** Git does not write an object again while a file of its name exists, whatever that file holds. */
async function setAsideLooseObjects({ machine, gitDir }: StoreRepository, setAside: SetAside): Promise<void> {
  const objects = join(gitDir, 'objects');
  for (const prefix of ((await machine.list(objects)) ?? []).filter(isLooseFolder)) {
    for (const rest of ((await machine.list(join(objects, prefix))) ?? []).filter((name) => /^[\da-f]+$/.test(name))) {
      const path = join(objects, prefix, rest);
      if (!(await holdsObject(path, prefix + rest))) await setAside(path);
    }
  }
}

async function holdsObject(path: string, id: string): Promise<boolean> {
  const hash = createHash(id.length === 64 ? 'sha256' : 'sha1');
  try {
    await pipeline(createReadStream(path), createInflate(), hash);
  } catch (error) {
    if (!/^(?:Z_|EIO$)/.test(errorCode(error) ?? '')) throw error;
    return false;
  }
  return hash.digest('hex') === id;
}

/** A pack that is marked to be kept is a hard link, so the mirror and workspaces have the same damage. */
async function setAsidePacks(
  { machine, gitDir, repository }: StoreRepository,
  setAside: SetAside,
  unrecovered: string,
) {
  const names = ((await machine.list(packFolderOf(gitDir))) ?? []).filter((name) => /^pack-\w+\.pack$/.test(name));
  let wasShared = false;
  for (const name of names) {
    const base = join(packFolderOf(gitDir), basename(name, '.pack'));
    if ((await repository.runIgnoringFailure(['verify-pack', `${base}.idx`])) !== undefined) continue;
    if (await machine.kindOf(`${base}.keep`)) wasShared = true;
    for (const extension of ['idx', 'rev', 'bitmap', 'keep']) await setAside(`${base}.${extension}`);
    await machine.makeFolder(unrecovered);
    await machine.move(`${base}.pack`, join(unrecovered, name));
  }
  return { wasShared };
}

/** Copies the history of each launch's head again where it is incomplete. Returns the heads that are now complete. */
async function restoreHeads(store: StoreRepository, sources: HistorySources, refs: Map<string, string>) {
  const complete: string[] = [];
  for (const head of new Set([...refs].flatMap(([ref, commit]) => (ref.startsWith(`${HEAD_REFS}/`) ? [commit] : [])))) {
    if (!OBJECT_ID.test(head)) continue;
    try {
      if (!(await isComplete(store, head, complete))) await copyHistory(store, sources, head, complete);
      complete.push(head);
    } catch (error) {
      if (!(error instanceof GitFailure) || error.code === 'DISK_FULL') throw error;
    }
  }
  return complete;
}

/** Whether the store has every object that `object` reaches. It has those that the commits `complete` reach. */
async function isComplete({ repository }: StoreRepository, object: string, complete: string[]): Promise<boolean> {
  return OBJECT_ID.test(object) && hasAllObjects(repository, [object, ...excluding(complete)]);
}
