import type { RunContext } from '../context/run-context.ts';
import type { Proxies } from '../proxy/proxies.ts';
import { JOB_PREFIX, type Jobs } from '../runtime/jobs.ts';
import { stopMachine } from '../workspaces/machine.ts';

/** For the end of a run. A terminal that was opened before the run stays, and the machine is stopped once it is idle. */
export async function stopMachineUnlessInUse(
  { proxies, jobs }: { proxies: Pick<Proxies, 'close'>; jobs: Pick<Jobs, 'has'> },
  { state, location: { link }, proxy }: Pick<RunContext, 'state' | 'location' | 'proxy'>,
): Promise<void> {
  if (!link) return;
  await (jobs.has(JOB_PREFIX.command(state.id)) ? proxy?.update() : stopMachine(proxies, link));
}
