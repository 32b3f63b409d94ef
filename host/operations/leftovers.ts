import { join } from 'node:path';
import { messageOf } from '../../contract/failure.ts';
import type { Collected } from '../../contract/operations.ts';
import type { Profile } from '../../contract/profile.ts';
import { shorten } from '../../contract/text.ts';
import type { Host } from '../host.ts';
import { lastRun } from '../records/record.ts';
import { launchesIn, mirrorsIn, placeOnHost } from '../machines/location.ts';
import { stopAll } from '../processes/processes.ts';
import { remoteMachine } from '../machines/remote-machine.ts';

interface Places {
  list(knownIds: () => Promise<string[]>): Promise<string[]>;
  destroy(id: string): Promise<void>;
  /** Drops the caches of a shared machine that has no launch left. */
  tidy?(): Promise<void>;
}

/** Removes the machines and folders that this host made for launches which no longer have a use for them. */
export async function collectLeftovers(host: Host, dryRun: boolean): Promise<Pick<Collected, 'leftovers' | 'kept'>> {
  const found: Pick<Collected, 'leftovers' | 'kept'> = { leftovers: [], kept: [] };
  for (const [executor, profile] of Object.entries(host.config.executors)) {
    const key = `gc ${crypto.randomUUID()}`;
    try {
      const places = await placesOn(host, key, executor, profile);
      for (const id of await places.list(host.records.ids)) {
        if (found.leftovers.some((it) => it.id === id && host.config.executors[it.executor]?.type === profile.type))
          continue;
        // In the launch's turn, so that no run of it begins meanwhile.
        await host.claims(id, async () => {
          if (await isNeeded(host, id, profile)) return;
          // One that was listed under its name alone may have been adopted by a new launch since.
          if (!dryRun && !(await places.list(host.records.ids)).includes(id)) return;
          if (!dryRun) await places.destroy(id);
          found.leftovers.push({ id, executor });
        });
      }
      if (!dryRun) await places.tidy?.();
    } catch (error) {
      found.kept.push({ id: `executors.${executor}`, reason: shorten(messageOf(error), 300) });
    } finally {
      host.links.drop(key);
    }
  }
  return found;
}

async function isNeeded({ records }: Host, id: string, { type }: Profile): Promise<boolean> {
  try {
    const record = await records.read(id);
    // Two profiles of a type may lead to one machine, so their names say nothing.
    return (
      record?.remote?.profile.type === type &&
      (!lastRun(record).end || (record.workspace?.state ?? 'removed') !== 'removed')
    );
  } catch {
    // Its record may be restored.
    return true;
  }
}

async function placesOn(host: Host, key: string, name: string, profile: Profile): Promise<Places> {
  const link = host.links.to(key, { name, profile, isForStranger: true });
  if (link.carrier.machines) return link.carrier.machines;
  const machine = remoteMachine(link);
  const { root } = await link.open();
  const folder = launchesIn(host, root);
  return {
    list: async () => (await machine.list(folder)) ?? [],
    async destroy(id: string) {
      const place = { ...placeOnHost(host, id), machine, scratch: join(folder, id) };
      await stopAll(host, place, new AbortController().signal);
      await machine.remove(place.scratch);
    },
    async tidy() {
      const mirrors = mirrorsIn(host, root, name);
      for (const mirror of (await machine.list(mirrors)) ?? []) {
        const dropUnused = async () => (await machine.list(folder))?.length || machine.remove(join(mirrors, mirror));
        await host.repositories(join(mirrors, mirror), dropUnused);
      }
    },
  };
}
