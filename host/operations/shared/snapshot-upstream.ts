import type { RunContext } from '../../context/run-context.ts';
import type { GrantBroker } from '../../delivery/host-access.ts';
import { findUpstream, type UpstreamOptions } from '../../delivery/upstream.ts';
import type { WorkRecord } from '../../records/work.ts';
import type { SnapshotStore } from '../../snapshots/store.ts';

/** The upstream commits of captured work: those that were found when it was captured, or else those found now. */
export async function upstreamOf(
  broker: GrantBroker,
  run: Pick<RunContext, 'state' | 'onHost' | 'signal' | 'reopen'>,
  store: SnapshotStore,
  work: WorkRecord | undefined,
  options?: UpstreamOptions,
): Promise<string[]> {
  if (!work) return [];
  return work.upstream ?? (await findUpstream(broker, run, store, work, options)).commits;
}
