import { importObjects } from '../git/objects.ts';
import type { DeliveryRecord } from '../records/work.ts';
import type { SnapshotStore } from '../snapshots/store.ts';
import { DELIVERY_REFS, launchRef } from '../snapshots/store-repository.ts';
import type { DeliverySource } from './prepare-delivery.ts';
import type { Scratch } from './scratch.ts';

/**
 * The next delivery starts from the tree of this one. Where that is not the snapshot's tree, as with `agentOnly`, only
 * the scratch repository has it so far.
 */
export async function keepDeliveredTree(
  { onHost }: SnapshotStore,
  scratch: Scratch,
  { state, snapshot }: Pick<DeliverySource, 'state' | 'snapshot'>,
  delivery: DeliveryRecord | undefined,
): Promise<void> {
  if (!delivery || delivery.tree === snapshot.tree) return;
  const { tree } = delivery;
  await importObjects(onHost, [scratch.gitDir], [tree, `^${snapshot.tree}`]);
  await onHost.pin(launchRef(DELIVERY_REFS, state.id, tree), tree);
}
