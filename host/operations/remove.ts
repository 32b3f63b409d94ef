import { messageOf } from '../../contract/failure.ts';
import type { Removed } from '../../contract/operations.ts';
import { firstFew } from '../../contract/text.ts';
import { executorOf } from '../workspaces/provider.ts';
import { findUncommitted } from '../git/inspect.ts';
import { withView } from '../git/view.ts';
import type { Host } from '../host.ts';
import { lastRun, takenTrees, type LaunchRecord } from '../records/record.ts';
import { closeAbandonedRun } from '../lifecycle/close.ts';
import type { Run } from '../context/run-context.ts';
import { captureTree } from '../snapshots/capture.ts';
import { discardSpare } from '../spares/pool.ts';
import { branchKeptWarning, removeWorkspace } from '../workspaces/release.ts';
import { unsavedWork } from '../worktrees/remove.ts';
import { claimLaunch, openEndedRun, type Operation } from './claim.ts';

/** Removes a launch's workspace, record and log. Its snapshots stay. Its workflow has the launch's id, so no run is open. */
export function removeLaunch(host: Host, operation: Operation, force: boolean): Promise<Removed> {
  const { id, operationId } = operation;
  return claimLaunch(host, operation, async (signal) => {
    const { machine, home, records } = host;
    const removed: Removed = { id, removed: true, branchKept: false, warnings: [] };
    const known = await records.read(id).catch(async (error: unknown) => {
      if (!force) throw error;
      await machine.remove(home.workspace(id));
      removed.warnings.push(
        'Its record could not be read. A worktree of it is still there, and `slipway gc` removes a remote workspace.',
      );
    });
    if (known) {
      await takeDown(host, known, { operationId, force, signal }, removed).catch((error: unknown) => {
        signal.throwIfAborted();
        if (!force || !known.remote) throw error;
        removed.warnings.push(
          `What it has on ${known.remote.name} stays, until a \`slipway gc\` can remove it: ${messageOf(error)}`,
        );
      });
    }
    host.links.drop(id);
    await host.remoteLogs.leaveAll(id);
    removed.removed = (await machine.kindOf(home.launch(id))) !== undefined;
    // The record goes first: without it, the rest is no launch.
    await machine.remove(home.record(id));
    await machine.remove(home.launch(id));
    if (known?.workspace?.spare) await discardSpare(host, known.workspace.spare);
    return removed;
  });
}

async function takeDown(
  host: Host,
  known: LaunchRecord,
  { operationId, force, signal }: { operationId: string; force: boolean; signal: AbortSignal },
  removed: Removed,
): Promise<void> {
  await closeAbandonedRun(host, known.id, lastRun(known));
  const run = openEndedRun(host, await host.records.require(known.id), signal, 'CLEANUP_FAILED');
  const problem = force ? undefined : await objectionToRemoval(run);
  if (problem !== undefined) throw unsavedWork(run.workspace, problem, await howToGoOn(run));

  const { snapshot, checkout } = run.record;
  removed.branch = checkout?.branch;
  removed.snapshot = snapshot && { commit: snapshot.commit, ref: snapshot.ref, repo: snapshot.repo };
  removed.branchKept = await removeWorkspace(run, operationId, force);
  if (removed.branchKept) run.warn(branchKeptWarning(run));
  removed.warnings = run.findings.warnings ?? [];
}

/** What would be lost with the workspace, in words. Undefined where nothing would. */
export async function objectionToRemoval(run: Run): Promise<string | undefined> {
  const { workspace } = run.record;
  const taken = takenTrees(run.record);
  if (!workspace || workspace.state === 'claimed' || workspace.state === 'removing' || workspace.state === 'removed')
    return undefined;
  const executor = executorOf(run);
  if (!(await run.machine.list(run.workspace))?.length) return executor.objection(run, false);
  if (workspace.isUnsaved) return 'holds work whose snapshot failed';
  if (workspace.state === 'contested') return 'holds the branch of a conflict';

  try {
    const live = taken.length > 0 ? await captureTree(run) : undefined;
    const isTaken = taken.includes(live?.tree ?? '');
    const { tree, nested } =
      live && isTaken
        ? { tree: undefined, nested: live.omitted }
        : await withView(run, run.workspace, (view) => findUncommitted(run, run.workspace, view));
    if (nested.length > 0) return `holds work in repositories of its own, which no snapshot has: ${firstFew(nested)}`;
    return tree === undefined ? await executor.objection(run, isTaken) : 'has changes that were not applied or pushed';
  } catch (error) {
    run.signal.throwIfAborted();
    return `may hold work, and cannot be read (${messageOf(error)})`;
  }
}

async function howToGoOn(run: Run): Promise<string> {
  const { id, record } = run;
  const discard = `\`slipway rm ${id} --force\` discards the workspace`;
  if (!record.snapshot) return `Take what you need from it. ${discard}.`;
  const live = await captureTree(run).catch(() => undefined);
  if (live?.tree !== record.snapshot.tree) {
    return `It has changed since its snapshot. \`slipway resume ${id} -- true\` takes a new one, for \`slipway apply ${id}\`. ${discard}, with those changes.`;
  }
  return `\`slipway diff ${id}\` shows the snapshot, and \`slipway apply ${id}\` takes it. ${discard}, and keeps the snapshot.`;
}
