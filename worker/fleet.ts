import type { Client } from '@temporalio/client';
import type { Fleet } from '../activities/pick-host.ts';
import { listHosts } from '../client/hosts.ts';

const LOOK_MS = 30_000;

/**
 * What this worker knows of the others. A profile counts for `graceMs` after its last host was seen, so that a launch
 * waits for a host that is restarting, and is not refused.
 */
export function watchFleet(client: Client, taskQueue: string, graceMs: number): Fleet & { close(): void } {
  const seenAt = new Map<string, number>();
  const look = async () => {
    const hosts = await listHosts(client, taskQueue).catch(() => []);
    for (const name of hosts.flatMap(({ profiles }) => profiles)) seenAt.set(name, Date.now());
  };
  void look();
  const timer = setInterval(() => void look(), LOOK_MS);
  return {
    taskQueue,
    async profiles() {
      await look();
      return [...seenAt].flatMap(([name, at]) => (Date.now() - at < graceMs ? [name] : []));
    },
    close() {
      clearInterval(timer);
    },
  };
}
