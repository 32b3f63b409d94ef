import { dirname, join } from 'node:path';
import { localPath } from '../../contract/repo.ts';
import { GitFailure } from '../git/failure.ts';
import { gitFoldersOf } from '../git/folders.ts';
import { objectFormatOf, readRefs, type Place } from '../git/git.ts';
import { alsoReading, sendObjects } from '../git/objects.ts';
import { addCuts, readCuts } from '../git/shallow.ts';
import { checkoutOf, type Run } from '../runs/run.ts';

/** A workspace is removed on the strength of its snapshot, so that must survive a power cut. */
export const DURABLE = { 'core.fsync': 'committed', 'core.fsyncMethod': 'batch' };

export const SNAPSHOT_REFS = 'refs/slipway/snapshots';
export const HEAD_REFS = 'refs/slipway/heads';

/** The repository's snapshot store. It is apart from mirrors and workspaces, so that no clone inherits a launch's work. */
export function storePath({ host, request }: Run): string {
  return host.home.snapshotStore(request.repo);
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
  const { head } = checkoutOf(run);
  await ensureStore(run);
  const keep = async () => {
    const kept = new Set((await readRefs(inStore(run), [HEAD_REFS])).values());
    if (!kept.has(head)) await copyHistory(run, head, [...kept]);
    await pin(run, `${HEAD_REFS}/${run.id}/${head}`, head);
  };
  await run.host.repositories(storePath(run), keep, run.signal);
}

async function copyHistory(run: Run, head: string, kept: string[]): Promise<void> {
  const { machine, host, request, workspace } = run;
  // The source and the mirror stand in for a workspace whose .git the agent has damaged.
  const checkouts = await Promise.all(
    [workspace, localPath(request.repo) ?? workspace].map((it) => gitFoldersOf(machine, it)),
  );
  const mirror = await machine.realPath(host.home.mirror(request.repo));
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
