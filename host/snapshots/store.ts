import { dirname, join } from 'node:path';
import { localPath } from '../../contract/repo.ts';
import { GitFailure } from '../git/failure.ts';
import { gitFoldersOf } from '../git/folders.ts';
import { hasCommit, objectFormatOf, readRefs, type Place } from '../git/git.ts';
import { newLfsObjects } from '../git/lfs.ts';
import { alsoReading, sendObjects } from '../git/objects.ts';
import { addCuts, readCuts } from '../git/shallow.ts';
import { carryLfsFiles, carryObjects, type Store } from '../git/transfer.ts';
import { checkoutOf, type Run } from '../context/run-context.ts';

/** A workspace is removed on the strength of its snapshot, so that must survive a power cut. */
export const DURABLE = { 'core.fsync': 'committed', 'core.fsyncMethod': 'batch' };

export const SNAPSHOT_REFS = 'refs/slipway/snapshots';
export const HEAD_REFS = 'refs/slipway/heads';

/** The repository's snapshot store. It is apart from mirrors and workspaces, so that no clone inherits a launch's work. */
export function storePath({ place, request }: Run): string {
  return place.store(request.repo);
}

export function inStore(run: Run, place: Place = {}) {
  return run.git.at({ ...place, gitDir: storePath(run), config: { ...DURABLE, ...place.config } });
}

export async function ensureStore(run: Run): Promise<void> {
  const { machine, git, host, signal } = run;
  const path = storePath(run);
  const create = async () => {
    if (await machine.kindOf(path)) return;
    await machine.makeFolder(dirname(path));
    await machine.remove(`${path}.new`);
    await git.outside.run([
      'init',
      '--quiet',
      '--bare',
      '--template=',
      objectFormatOf(checkoutOf(run).head),
      `${path}.new`,
    ]);
    await machine.move(`${path}.new`, path);
  };
  if (!(await machine.kindOf(path))) await host.repositories(path, create, signal);
}

/** Puts the launch's `head`, with its history, into the store. Only what the store lacks is copied. */
export async function keepHead(run: Run): Promise<void> {
  const { onHost, workspace, request } = run;
  const checkouts = [workspace, ...(run === onHost ? [localPath(request.repo) ?? workspace] : [])];
  await keepIn(run, (head, kept) => copyHistory(run, checkouts, head, kept));
  if (run !== onHost) await keepIn(onHost, (head, kept) => bringHistory(run, head, kept));
}

async function keepIn(run: Run, copy: (head: string, kept: string[]) => Promise<void>): Promise<void> {
  const { head } = checkoutOf(run);
  await ensureStore(run);
  const keep = async () => {
    const kept = new Set((await readRefs(inStore(run), [HEAD_REFS])).values());
    if (!kept.has(head)) await copy(head, [...kept]);
    await pin(run, `${HEAD_REFS}/${run.id}/${head}`, head);
  };
  await run.host.repositories(storePath(run), keep, run.signal);
}

/** The host's mirror mostly has it, and is nearer. */
async function bringHistory(run: Run, head: string, kept: string[]): Promise<void> {
  const { onHost, request } = run;
  if (await hasCommit(onHost.git.bare(onHost.place.mirror(request.repo)), head))
    return copyHistory(onHost, [], head, kept);
  const known = await inStore(run).run(['cat-file', '--batch-check'], {
    input: kept.map((commit) => `${commit}\n`).join(''),
  });
  const shared = known.match(/^[\da-f]+(?= commit)/gm) ?? [];
  await carryObjects(storeOf(run), storeOf(onHost), [head, ...shared.map((commit) => `^${commit}`)]);
  await addCuts(onHost.machine, storePath(onHost), await readCuts(run.machine, storePath(run)));
}

/** Makes sure that the host's store has a tree which was written on the launch's machine. */
export async function bringTree(run: Run, tree: string): Promise<void> {
  const { onHost } = run;
  if (run === onHost) return;
  const { head } = checkoutOf(run);
  const revisions = [tree, `^${head}^{tree}`];
  await carryObjects(storeOf(run), storeOf(onHost), revisions);
  await inStore(onHost).run(['rev-list', '--objects', '--quiet', ...revisions]);
  if (await run.machine.kindOf(join(storePath(run), 'lfs/objects')))
    await carryLfsFiles(storeOf(run), storeOf(onHost), await newLfsObjects(inStore(onHost), head, tree));
}

export function storeOf(run: Run): Store {
  return { git: run.git, machine: run.machine, gitDir: storePath(run), repository: inStore(run) };
}

async function copyHistory(run: Run, sources: string[], head: string, kept: string[]): Promise<void> {
  const { machine, place, request } = run;
  // The source and the mirror stand in for a workspace whose .git the agent has damaged.
  const checkouts = await Promise.all(sources.map((it) => gitFoldersOf(machine, it)));
  const mirror = await machine.realPath(place.mirror(request.repo));
  const lenders = [...checkouts.map((folders) => folders?.common), mirror].filter((lender) => lender !== undefined);
  const send = async (cuts: string[]) => {
    const revisions = [...cuts.map((commit) => `--shallow ${commit}`), head, ...kept.map((commit) => `^${commit}`)];
    await sendObjects(inStore(run, { env: alsoReading(lenders) }), storePath(run), revisions);
    await addCuts(machine, storePath(run), cuts);
  };
  await send(await readCuts(machine, lenders[0])).catch((error: unknown) => {
    // A partial clone lacks the files of older commits, and a snapshot needs none of them.
    if (error instanceof GitFailure) return send([head]);
    throw error;
  });
}

/** Each ref has one writer, so a lock that is found was left by a git that was killed. */
export async function pin(run: Run, ref: string, commit: string): Promise<void> {
  await run.machine.remove(join(storePath(run), `${ref}.lock`));
  await inStore(run).run(['update-ref', ref, commit]);
}
