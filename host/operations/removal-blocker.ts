import { milliseconds } from '../../contract/duration.ts';
import { messageOf } from '../../contract/failure.ts';
import { firstFew } from '../../contract/text.ts';
import { withDeadline } from '../../system/promises.ts';
import { reportWait, waitingFor } from '../../system/waits.ts';
import type { RunContext } from '../context/run-context.ts';
import { findUncommitted } from '../git/inspect.ts';
import { withIsolatedCheckout } from '../git/isolated-checkout.ts';
import { deliveredTrees } from '../records/record.ts';
import type { SnapshotStores } from '../snapshots/store.ts';
import { previewTree } from '../snapshots/temporary-store.ts';
import type { ProviderFor } from '../workspaces/provider.ts';

export interface BlockerDependencies {
  providerFor: ProviderFor;
  snapshots: Pick<SnapshotStores, 'open'>;
}

/**
 * Describes the work that would be lost with the workspace, as a phrase that follows its path. Undefined if none would.
 */
export async function findRemovalBlocker({ providerFor, snapshots }: BlockerDependencies, run: RunContext) {
  const { record, request } = run.state;
  const { workspace } = record;
  if (!workspace || ['claimed', 'removing', 'removed'].includes(workspace.state)) return undefined;
  const provider = providerFor(request);
  if (!(await run.machine.list(run.workspace))?.length) return provider.findRemovalBlocker(run, false);
  if (workspace.isUnsaved) return 'holds work whose snapshot failed';
  if (workspace.state === 'contested') return 'holds the branch of a conflict';

  try {
    const delivered = deliveredTrees(record);
    const live = delivered.length > 0 ? await previewTree(snapshots, run) : undefined;
    const isDelivered = delivered.includes(live?.tree ?? '');
    const { tree, nested } =
      live && isDelivered ? { tree: undefined, nested: live.omitted } : await findUncommittedInTime(run);
    if (nested.length > 0) return `holds work in repositories of its own, which no snapshot has: ${firstFew(nested)}`;
    if (tree !== undefined) return 'has changes that were not applied or pushed';
    return await provider.findRemovalBlocker(run, isDelivered);
  } catch (error) {
    run.signal.throwIfAborted();
    return `may hold work, and cannot be read (${messageOf(error)})`;
  }
}

function findUncommittedInTime(run: RunContext) {
  const reason = new Error(`that took longer than timing.snapshot, ${run.snapshotTimeout}`);
  const finding = withDeadline(run.signal, { ms: milliseconds(run.snapshotTimeout), reason }, (signal) => {
    const tools = run.reopen({ signal });
    return withIsolatedCheckout(tools, run.workspace, (checkout) => findUncommitted(tools, run.workspace, checkout));
  });
  return reportWait(finding, waitingFor('the workspace to be searched for unsaved work', run));
}
