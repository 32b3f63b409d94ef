import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { captureTree, type CapturedTree } from './capture.ts';
import { guardCapture, type GuardContext } from './guard.ts';
import { openLayeredStore } from './layered-store.ts';
import type { SnapshotStores, StoreContext } from './store.ts';

type Stores = Pick<SnapshotStores, 'open'>;

/**
 * Calls `use` with a store that reads the real one, and writes to a temporary folder. It is for looking at a workspace,
 * which must not add the workspace's files to the real store.
 */
export async function withTemporaryStore<T>(real: Stores, context: StoreContext, use: (stores: Stores) => Promise<T>) {
  const { onHost: host, location } = context;
  const name = `preview-${randomUUID()}`;
  const realStore = real.open(context);
  // Both are in the launch's folder, so that whatever a crash leaves is removed with the launch.
  const [onHost, onMachine] = [join(realStore.history.gitDir, '..', name), join(location.scratch, name)];
  const open: Stores['open'] = (run) => openLayeredStore(real, run, { onHost, onMachine });
  try {
    return await realStore.whileInUse(() => use({ open }));
  } finally {
    await host.machine.remove(onHost);
    // A remote machine may be unreachable by now.
    if (location.link) await context.machine.remove(onMachine).catch(() => undefined);
  }
}

/** The tree that a snapshot would have now. It is not stored. */
export function previewTree(real: Stores, run: StoreContext & GuardContext): Promise<CapturedTree> {
  return withTemporaryStore(real, run, (stores) => guardCapture(stores, run, captureTree));
}
