import * as z from 'zod';
import type { Fleet } from '../activities/fleet.ts';
import { findLaunch, RUN_TYPES } from '../client/find.ts';
import { readArgument } from '../client/history.ts';
import { listHostStatuses, readHostStatus } from '../client/host-status.ts';
import { listHosts } from '../client/hosts.ts';
import type { Session } from '../client/session.ts';
import { isClosed, describeExecution } from '../client/workflow-status.ts';
import { milliseconds } from '../contract/duration.ts';
import type { Host } from '../host/host.ts';
import { readText, writeDurably } from '../system/files.ts';
import { describeHost, sendReport } from './presence.ts';
import { sdkCallsOf } from './sdk-calls.ts';

const POLL_MS = 30_000;

/**
 * Tracks the executor profiles of the other hosts. A profile stays known for `timing.hostLost` after a host last
 * offered it, even if this worker restarts. So a launch waits for a host that is briefly down, and is not rejected.
 */
export async function watchFleet(host: Host, session: Session): Promise<Fleet & { close(): void }> {
  const { hostId: id, home, config } = host;
  const { client, taskQueue } = session;
  const seenAt = await readText(home.fleet)
    .then((text = '{}') => new Map(Object.entries(z.record(z.string(), z.number()).parse(JSON.parse(text)))))
    .catch(() => new Map<string, number>());
  const poll = async () => {
    const others = (await listHosts(client, taskQueue)).filter(({ hostId }) => hostId !== id);
    const names = others.flatMap(({ profiles }) => profiles);
    for (const name of names) seenAt.set(name, Date.now());
    if (names.length > 0) await writeDurably(home.fleet, JSON.stringify(Object.fromEntries(seenAt)));
  };
  const tryPoll = () => poll().catch(() => undefined);
  function knownProfiles(): string[] {
    const since = Date.now() - milliseconds(config.timing.hostLost) - POLL_MS;
    return [...seenAt].flatMap(([name, at]) => (at > since ? [name] : []));
  }
  // Errors are ignored, so that launches still work on a server that cannot list workflows.
  const lastResultOf = async (launch: string, runId: string) =>
    (await findLaunch(session, launch, RUN_TYPES, runId).catch(() => undefined))?.result;
  void tryPoll();
  const timer = setInterval(() => void tryPoll(), POLL_MS);
  return {
    taskQueue,
    calls: sdkCallsOf(session),
    profiles: () => tryPoll().then(knownProfiles),
    knownProfiles,
    lastResultOf,
    statusOf: (hostId) => readHostStatus(session, hostId),
    hostsThatAreUp: async () => (await listHostStatuses(session)).filter(({ state }) => state === 'up'),
    async openRunOf(launch) {
      const latest = await describeExecution(session, launch);
      return latest && !isClosed(latest) ? latest.runId : undefined;
    },
    // A host that has only just started has no workflow yet, and reports by itself in a moment.
    report: () => sendReport(host, session).catch(() => describeHost(host)),
    argumentOf: (run) => readArgument(session, run),
    close() {
      clearInterval(timer);
    },
  };
}
