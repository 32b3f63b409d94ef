import { commandLine } from '../../contract/command-line.ts';
import { LaunchFailure, messageOf } from '../../contract/failure.ts';
import { withDeadline } from '../../system/promises.ts';
import type { RunContext } from '../context/run-context.ts';
import { describeLosses } from '../records/losses.ts';
import { readTip } from '../snapshots/history.ts';
import type { SnapshotStores } from '../snapshots/store.ts';
import { previewTree } from '../snapshots/temporary-store.ts';
import { MASKED_NAME } from './secret-forms.ts';

/** A remote machine that has not answered by then does not hold up a diff, an apply or a push any longer. */
const COMPARE_TIMEOUT_MS = 60_000;

/** Warnings about any work that the launch's snapshot lacks. */
export async function findStalenessWarnings(
  snapshots: Pick<SnapshotStores, 'open'>,
  run: Pick<RunContext, 'state' | 'signal' | 'reopen'>,
): Promise<string[]> {
  const { record } = run.state;
  // A checkpoint is the snapshot only if the workspace cannot be read.
  return [
    ...describeLosses(record),
    ...(record.snapshot?.checkpoint ? [] : await compareWithWorkspace(snapshots, run)),
  ];
}

/** A warning if the workspace no longer equals the launch's snapshot, as after an `exec` that edits or commits. */
async function compareWithWorkspace(
  snapshots: Pick<SnapshotStores, 'open'>,
  run: Pick<RunContext, 'state' | 'signal' | 'reopen'>,
): Promise<string[]> {
  const { id, record } = run.state;
  const { snapshot, workspace } = record;
  if (!snapshot || workspace?.state !== 'ready') return [];
  const deadline = {
    ms: COMPARE_TIMEOUT_MS,
    reason: new Error(`That took longer than ${COMPARE_TIMEOUT_MS / 1000} s.`),
  };
  const compare = async (signal: AbortSignal) => {
    const atWorkspace = run.reopen({ isOnHost: false, signal });
    if ((await atWorkspace.machine.kindOf(atWorkspace.workspace)) !== 'folder') return [];
    const { tree, omitted } = await previewTree(snapshots, atWorkspace);
    const tip = await readTip(atWorkspace);
    const hasMoved = tip !== undefined && snapshot.work !== undefined && tip !== snapshot.work.heads[0];
    if (tree === snapshot.tree && !hasMoved && !hasNewOmission(snapshot.omitted ?? [], omitted)) return [];
    const remedy = `\`${commandLine('snapshot', id)}\` records them.`;
    return [`The workspace has changed since its snapshot, and those changes are not included. ${remedy}`];
  };
  try {
    return await withDeadline(run.signal, deadline, compare);
  } catch (error) {
    run.signal.throwIfAborted();
    return [`The workspace could not be compared with its snapshot, so it may have later changes: ${messageOf(error)}`];
  }
}

/** Adds those warnings to the hint of a refusal, because the workspace may have been repaired since its snapshot. */
export async function rethrowWithStaleness(error: unknown, findWarnings: () => Promise<string[]>): Promise<never> {
  if (!(error instanceof LaunchFailure) || error.code !== 'UNSAFE_WORK') throw error;
  throw new LaunchFailure(error.code, error.message, { hint: [...(await findWarnings()), error.hint].join(' ') });
}

/** The record masks a secret in a path, so that path cannot be compared. Each one excuses one unknown path. */
function hasNewOmission(recorded: string[], current: string[]): boolean {
  const masked = recorded.filter((path) => path.includes(MASKED_NAME));
  return current.filter((path) => !recorded.includes(path)).length > masked.length;
}
