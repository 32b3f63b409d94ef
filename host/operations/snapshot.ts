import { commandLine } from '../../contract/command-line.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import type { SnapshotTaken } from '../../contract/operations.ts';
import { snapshotSchema } from '../../contract/result.ts';
import { recordWork } from '../delivery/record-work.ts';
import { redoOnConnectionLoss } from '../lifecycle/connection-loss.ts';
import type { Operation } from './shared/launch-lock.ts';
import { performOperation, type OperationDependencies } from './shared/operation.ts';

/** Takes a new snapshot of a finished launch's workspace. It runs nothing, and leaves the run's result as it is. */
export function snapshotLaunch(dependencies: OperationDependencies, operation: Operation): Promise<SnapshotTaken> {
  return performOperation(dependencies, operation, 'SNAPSHOT_FAILED', async (onHost, folder) => {
    const run = onHost.reopen({ isOnHost: false });
    const { state, report } = run;
    const { id, runId, record } = state;
    const hasCheckout = record.workspace?.state === 'ready' || record.workspace?.state === 'spoiled';
    if (!hasCheckout || (await run.machine.kindOf(run.workspace)) !== 'folder') {
      throw new LaunchFailure('NO_WORKSPACE', `The launch ${id} has no checkout to take a snapshot of.`, {
        hint: `\`${commandLine('status', id)}\` says what became of it.`,
      });
    }
    const options = { name: operation.operationId, secrets: dependencies.secrets(), readsAllBack: true };
    const snapshot = await redoOnConnectionLoss(run, (current) => recordWork(dependencies, current, options));
    await folder.beginWriting();
    await state.update((latest) => {
      latest.snapshot = { ...snapshot, runId };
      if (latest.workspace) latest.workspace = { ...latest.workspace, worked: true, isUnsaved: undefined };
    });
    const hasChanged = snapshot.tree !== record.snapshot?.tree;
    return { id, snapshot: snapshotSchema.parse(snapshot), hasChanged, warnings: report.values.warnings ?? [] };
  });
}
