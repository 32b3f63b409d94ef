import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { messageOf } from '../../contract/failure.ts';
import type { Machine } from '../../system/machine.ts';
import { settleAll } from '../../system/promises.ts';
import type { RunContext, WorkspaceTools } from '../context/run-context.ts';
import { gitFoldersOf } from '../git/folders.ts';
import { lfsObjectsInCommits } from '../git/lfs.ts';
import { alternatesEnvironment, writeAlternates } from '../git/objects.ts';
import { addShallowCommits, readShallowCommits } from '../git/shallow.ts';
import { transferLfsFiles, transferObjects } from '../git/transfer.ts';
import { ConnectionLostError } from '../machines/remote-machine.ts';
import { checkoutOf } from '../records/run-state.ts';
import type { WorkRecord } from '../records/work.ts';
import type { SnapshotStore } from './store.ts';

type HistoryContext = WorkspaceTools & Pick<RunContext, 'state' | 'report' | 'signal'>;
type History = Pick<WorkRecord, 'heads' | 'ownCommits' | 'isRebasing'>;

/** Bounds what is read of a file in the workspace's git directory. This is thousands of reflog entries. */
const MAX_FILE_BYTES = 1024 * 1024;
const MAX_MERGE_HEADS = 20;

/** The reflog messages of the commands that create a commit, as opposed to moving HEAD to an existing one. */
const CREATES_COMMIT = [
  /^(?:commit|revert|am|cherry-pick(?!: fast-forward))\b/,
  /: Merge made by/,
  /^[^:]*\((?:pick|reword|edit|squash|fixup|continue|merge)\):/,
];

/** Finds where the workspace's HEAD is, and copies the commits that `head` lacks to the launch's history repository. */
export async function saveHistory(run: HistoryContext, store: SnapshotStore): Promise<History> {
  const { machine, workspace, state } = run;
  const { head } = checkoutOf(state);
  const earlier = state.record.snapshot?.work?.ownCommits ?? [];
  const folders = await gitFoldersOf(machine, workspace);
  if (!folders) return { heads: [head], ownCommits: earlier, isRebasing: false };
  const warnOfUnreadableCommits = (error: unknown): undefined => {
    run.signal.throwIfAborted();
    if (error instanceof ConnectionLostError) throw error;
    run.report.warn(`The workspace's commits could not be read, so only its files are recorded: ${messageOf(error)}`);
  };
  const read = (name: string) => readSmallFile(machine, join(folders.gitDir, name));

  const [tip = head, mergeHead, todo, nextPatch, lastPatch, reflog] = await settleAll([
    readTip(run).catch(warnOfUnreadableCommits),
    read('MERGE_HEAD'),
    read('rebase-merge/git-rebase-todo'),
    read('rebase-apply/next'),
    read('rebase-apply/last'),
    read('logs/HEAD'),
  ]);
  const isRebasing = /^\s*[a-z]/m.test(todo) || Number(nextPatch) < Number(lastPatch);
  const heads = [...new Set([tip, ...(mergeHead.match(/^[\da-f]{40,64}$/gm) ?? []).slice(0, MAX_MERGE_HEADS)])];
  const created = [...reflog.matchAll(/^\w+ (\w+) [^\t\n]*\t(.*)$/gm)].flatMap(([, commit = '', message = '']) =>
    CREATES_COMMIT.some((pattern) => pattern.test(message)) ? [commit] : [],
  );
  // The agent may have pushed a commit that HEAD no longer contains, and may pull it again in a later run.
  const ownCommits = [...new Set([...earlier, ...created])];
  if (heads.every((commit) => commit === head)) return { heads, ownCommits, isRebasing };

  try {
    await copyCommits(store, folders.common, head, heads);
  } catch (error) {
    warnOfUnreadableCommits(error);
    return { heads: [head], ownCommits, isRebasing };
  }
  return { heads, ownCommits, isRebasing };
}

/** The commit that the workspace's HEAD is at, unless it is unborn. */
export function readTip({ git, workspace }: WorkspaceTools): Promise<string | undefined> {
  return git.workTree(workspace).tryRun(['rev-parse', '--verify', '--quiet', 'HEAD^{commit}']);
}

/** Creates the launch's history repository, unless it exists. */
export async function ensureHistory({ onHost, history }: SnapshotStore, head: string): Promise<void> {
  await history.ensure(head);
  await writeAlternates(history.machine, history.gitDir, [onHost.gitDir]);
  await addShallowCommits(history.machine, history.gitDir, await readShallowCommits(onHost.machine, onHost.gitDir));
}

async function copyCommits(store: SnapshotStore, source: string, head: string, heads: string[]): Promise<void> {
  const { staging, onHost, history } = store;
  await ensureHistory(store, head);
  const shallowCommits = await readShallowCommits(staging.machine, source);
  const revisions = [...shallowCommits.map((commit) => `--shallow ${commit}`), ...heads, `^${head}`];
  await transferObjects(staging, history, revisions, { env: alternatesEnvironment([source]), allowMissing: true });
  await addShallowCommits(history.machine, history.gitDir, shallowCommits);

  // The snapshot has only the last version of each LFS file, and the agent's commits may have others.
  if (!(await staging.machine.kindOf(join(source, 'lfs/objects')))) return;
  const oids = await lfsObjectsInCommits(history.repository, [...heads, `^${head}`]);
  await transferLfsFiles({ machine: staging.machine, gitDir: source }, onHost, oids);
}

/** Empty unless it is a regular file. */
async function readSmallFile(machine: Machine, path: string): Promise<string> {
  if ((await machine.kindOf(path)) !== 'file') return '';
  return text((await machine.download(path, { maxBytes: MAX_FILE_BYTES })).bytes);
}
