import type { Stopped } from '../../agentctl/protocol.ts';
import { milliseconds } from '../../contract/duration.ts';
import type { Host } from '../host.ts';

/** Ends every process of the agentctl in `folder`, and lets that agentctl go. */
export async function stopProcesses(host: Host, folder: string, signal: AbortSignal): Promise<Stopped> {
  const { machine, supervisors } = host;
  if (!supervisors.has(folder) && !(await machine.kindOf(folder))) return { exits: {}, survivors: [], tokens: [] };
  try {
    return await supervisors.of(machine, folder, signal).stop({ graceMs: milliseconds(host.config.timing.stopGrace) });
  } finally {
    supervisors.hangUp(folder);
  }
}
