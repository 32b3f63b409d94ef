import { z } from 'zod';
import type { Fleet } from '../activities/pick-host.ts';
import { findLaunch, RUN_TYPES } from '../client/find.ts';
import { listHosts } from '../client/hosts.ts';
import type { Session } from '../client/session.ts';
import { milliseconds } from '../contract/duration.ts';
import type { Host } from '../host/host.ts';
import { readText, writeDurably } from '../system/files.ts';

const LOOK_MS = 30_000;

/**
 * What this worker knows of the others. A profile counts for `timing.hostLost` after its last host was seen, also
 * across this worker's own restart, so that a launch waits for a host that is away and is not refused.
 */
export async function watchFleet(
  { hostId: id, home, config }: Pick<Host, 'hostId' | 'home' | 'config'>,
  session: Session,
): Promise<Fleet & { close(): void }> {
  const { client, taskQueue } = session;
  const seenAt = await readText(home.fleet)
    .then((text = '{}') => new Map(Object.entries(z.record(z.string(), z.number()).parse(JSON.parse(text)))))
    .catch(() => new Map<string, number>());
  const look = async () => {
    const others = (await listHosts(client, taskQueue)).filter(({ hostId }) => hostId !== id);
    const names = others.flatMap(({ profiles }) => profiles);
    for (const name of names) seenAt.set(name, Date.now());
    if (names.length > 0) await writeDurably(home.fleet, JSON.stringify(Object.fromEntries(seenAt)));
  };
  const tryToLook = () => look().catch(() => undefined);
  void tryToLook();
  const timer = setInterval(() => void tryToLook(), LOOK_MS);
  return {
    taskQueue,
    async profiles() {
      await tryToLook();
      const since = Date.now() - milliseconds(config.timing.hostLost) - LOOK_MS;
      return [...seenAt].flatMap(([name, at]) => (at > since ? [name] : []));
    },
    async earlierHostOf(launch, runId) {
      // A server with no list of workflows must still take launches.
      return (await findLaunch(session, launch, RUN_TYPES, runId).catch(() => undefined))?.result.hostId;
    },
    close() {
      clearInterval(timer);
    },
  };
}
