import { createKeyedMutex } from '../../system/keyed-mutex.ts';
import { shortHash } from '../../system/home.ts';
import { waitFor, waitingFor } from '../../system/waits.ts';
import type { RunContext } from '../context/run-context.ts';
import type { RecordStore } from '../records/store.ts';
import { firstFreeBlock, firstFreeBlockOn, PORTS_PER_LAUNCH } from './probe.ts';

export type Ports = ReturnType<typeof createPorts>;

/** The range ends below the ports that Linux and macOS give to outgoing connections, and below Kubernetes' node ports. */
const FIRST_PORT = 20_000;
const BLOCKS = 1000;

type PortContext = Pick<RunContext, 'state' | 'report' | 'location' | 'signal' | 'onWait'>;

/** Gives each open run of this host ten ports of its own. Only the records of the open runs say which are taken. */
export function createPorts(records: Pick<RecordStore, 'openRuns' | 'allLoaded'>) {
  const mutex = createKeyedMutex();

  function candidatesFor({ id, record }: RunContext['state']): number[] {
    const taken = [...records.openRuns.values()].flatMap(({ port }) => port ?? []);
    // Starting from a hash makes it unlikely that a new launch takes the ports of one that will be resumed.
    const start = parseInt(shortHash(id).slice(0, 8), 16);
    const blocks = Array.from({ length: BLOCKS }, (_, at) => FIRST_PORT + ((start + at) % BLOCKS) * PORTS_PER_LAUNCH);
    const previous = record.runs.findLast(({ port }) => port !== undefined && blocks.includes(port))?.port;
    return [...(previous === undefined ? [] : [previous]), ...blocks].filter((port) =>
      taken.every((other) => Math.abs(other - port) >= PORTS_PER_LAUNCH),
    );
  }

  async function choose({ state, location: { link, machine }, signal }: PortContext): Promise<number | undefined> {
    const own = state.runRecord.request.env?.SLIPWAY_PORT;
    if (own !== undefined) return /^\d{1,5}$/.test(own) ? Number(own) : undefined;
    const candidates = candidatesFor(state);
    // A container has a network of its own, or the host's. Only a shared machine has servers that the host cannot see.
    return link && !link.driver.machines ? firstFreeBlockOn(machine, candidates, signal) : firstFreeBlock(candidates);
  }

  return {
    async assign(run: PortContext): Promise<void> {
      const { state, report } = run;
      await waitFor(records.allLoaded, waitingFor("the worker to read its launches' records", run));
      while (state.runRecord.port === undefined) {
        const port = await choose(run);
        if (port === undefined) break;
        // Another launch may have taken the ports during the probe.
        const claim = async () => {
          if (state.runRecord.request.env?.SLIPWAY_PORT !== undefined || candidatesFor(state).includes(port))
            await state.update((_, runRecord) => (runRecord.port = port));
        };
        await mutex('', claim, waitingFor('its ports', run));
      }
      const { port, request } = state.runRecord;
      if (port !== undefined) report.add({ port });
      else if (request.env?.SLIPWAY_PORT === undefined)
        report.warn('No ten ports are free, so $SLIPWAY_PORT is not set.');
    },
  };
}
