import { createServer, type ServerResponse } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { messageOf } from '../contract/failure.ts';
import type { Host } from '../host/host.ts';
import { resultOf } from '../host/records/record.ts';
import { listen, sendJson } from './http/listen.ts';

type MonitorDependencies = Pick<Host, 'metrics' | 'capacity' | 'records' | 'home' | 'hostName' | 'hostId' | 'storage'>;

const TEMPORAL_TIMEOUT_MS = 2000;

/**
 * Serves /metrics and /health on a separate port, without authentication, so that a scraper needs no gateway token,
 * which could also open a shell. Returns a function that stops the server.
 */
export async function startMonitor(host: MonitorDependencies, client: Client, address: { host: string; port: number }) {
  const { metrics, capacity, records } = host;
  let temporalCheck: Promise<boolean> | undefined;

  async function sendMetrics(response: ServerResponse): Promise<void> {
    const running = [...records.openRuns].filter(([id, run]) => {
      const { state, agent } = resultOf({ id }, run);
      return state === 'running' && !agent && !run.isClosed;
    });
    metrics.openLaunches.set(records.openRuns.size);
    metrics.runningAgents.set(running.length);
    const pending = host.storage?.pending() ?? [];
    metrics.unsafeLaunches.set(pending.length);
    metrics.unsafeSeconds.set((Date.now() - (pending[0]?.since ?? Date.now())) / 1000);
    metrics.hasCapacity.set(Number((await capacity.whyFull()) === undefined));
    const text = await metrics.registry.metrics();
    response.writeHead(200, { 'content-type': metrics.registry.contentType }).end(text);
  }

  async function sendHealth(response: ServerResponse): Promise<void> {
    // During an outage the client retries this call for a long time, so concurrent health checks share one call.
    temporalCheck ??= client.workflowService
      .describeNamespace({ namespace: client.options.namespace })
      .then(Boolean, () => false)
      .finally(() => (temporalCheck = undefined));
    const hasTemporal = await Promise.race([temporalCheck, sleep(TEMPORAL_TIMEOUT_MS, false, { ref: false })]);
    const status = capacity.isDraining() ? 'draining' : hasTemporal ? 'ok' : 'no-temporal';
    const details = {
      host: host.hostName,
      hostId: host.hostId,
      launches: records.openRuns.size,
      full: await capacity.whyFull(),
    };
    sendJson(response, status === 'ok' ? 200 : 503, { status, ...details });
  }

  const routes = new Map(Object.entries({ '/metrics': sendMetrics, '/health': sendHealth }));
  const server = createServer(({ url = '' }, response) => {
    const route = routes.get(url.replace(/\?.*/, ''));
    if (!route) sendJson(response, 404, { error: 'Not found. The paths are /metrics and /health.' });
    route?.(response).catch((error: unknown) => {
      sendJson(response, 500, { error: messageOf(error) });
    });
  });
  await listen(server, host, 'monitor', address);
  return () => {
    server.close().closeAllConnections();
  };
}
