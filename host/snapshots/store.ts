import { dirname, join } from 'node:path';
import { localPath } from '../../contract/repo.ts';
import { gitFoldersOf } from '../git/folders.ts';
import { objectFormatOf, readRefs, type Place } from '../git/git.ts';
import { alsoReading, sendObjects } from '../git/objects.ts';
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
  const { machine, host, request, signal } = run;
  const { head } = checkoutOf(run);
  const path = storePath(run);
  await ensureStore(run);
  const keep = async () => {
    const store = inStore(run);
    const kept = new Set((await readRefs(store, [HEAD_REFS])).values());
    if (!kept.has(head)) {
      // The source and the mirror stand in for a workspace whose .git the agent has damaged.
      const checkouts = await Promise.all(
        [run.workspace, localPath(request.repo) ?? run.workspace].map((it) => gitFoldersOf(machine, it)),
      );
      const lenders = [...checkouts.flatMap((folders) => folders?.common ?? []), host.home.mirror(request.repo)];
      const cuts = await shallowCommits(run, lenders[0]);
      const revisions = [
        ...cuts.map((commit) => `--shallow ${commit}`),
        head,
        ...[...kept].map((commit) => `^${commit}`),
      ];
      // A prepare script may have made a partial clone, which lacks the files of older commits.
      const flags = request.prepare === undefined ? [] : ['--missing=allow-any'];
      await sendObjects(inStore(run, { env: alsoReading(lenders) }), path, revisions, flags);
      await noteCuts(run, cuts);
    }
    await pin(run, `${HEAD_REFS}/${run.id}/${head}`, head);
  };
  await host.repositories(path, keep, signal);
}

/** Each ref has one writer, so a lock that is found was left by a git that was killed. */
export async function pin(run: Run, ref: string, commit: string): Promise<void> {
  await run.machine.remove(join(storePath(run), `${ref}.lock`));
  await inStore(run).run(['update-ref', ref, commit]);
}

async function shallowCommits({ machine }: Run, gitDir: string | undefined): Promise<string[]> {
  const text = gitDir === undefined ? undefined : await machine.read(join(gitDir, 'shallow'));
  return text?.match(/^[\da-f]{40,64}$/gm) ?? [];
}

/** Where a shallow clone's history ends, the store's does too. */
async function noteCuts(run: Run, cuts: string[]): Promise<void> {
  if (cuts.length === 0) return;
  const path = join(storePath(run), 'shallow');
  const all = new Set([...(await shallowCommits(run, storePath(run))), ...cuts]);
  await run.machine.write(`${path}.new`, [...all].map((commit) => `${commit}\n`).join(''));
  await run.machine.move(`${path}.new`, path);
}
