import type { Stopped } from '../../agentctl/protocol.ts';
import { milliseconds } from '../../contract/duration.ts';
import type { Host } from '../host.ts';
import { Gone } from '../machines/link.ts';
import { agentctlFolder, type Place } from '../machines/location.ts';

export const NOTHING_RAN: Stopped = { exits: {}, survivors: [], tokens: [] };

/** Ends every process of the agentctl in `folder`, and lets that agentctl go. Its log is then whole on the host. */
export async function stopProcesses(host: Host, place: Place, folder: string, signal: AbortSignal): Promise<Stopped> {
  const { supervisors } = host;
  const graceMs = milliseconds(host.config.timing.stopGrace);
  let stopped = NOTHING_RAN;
  try {
    if (supervisors.has(folder) || (await place.machine.kindOf(folder)))
      stopped = await supervisors.of(place.machine, folder, signal).stop({ graceMs });
  } catch (error) {
    if (!(error instanceof Gone)) throw error;
  } finally {
    supervisors.hangUp(folder);
  }
  await host.remoteLogs.finish(place, folder);
  return stopped;
}

/** For a launch with no record to go by: the folders of its runs still lead to their processes. */
export async function stopAll(
  host: Host,
  place: Place,
  signal: AbortSignal,
  isOver?: (runId: string) => Promise<boolean>,
) {
  for (const runId of (await place.machine.list(agentctlFolder(place))) ?? []) {
    if (!isOver || (await isOver(runId)))
      await stopProcesses(host, place, agentctlFolder(place, runId), signal).catch(() => undefined);
  }
}
