import { createServer, type ServerResponse } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { messageOf } from '../contract/failure.ts';
import type { Host } from '../host/host.ts';
import { resultOf } from '../host/records/record.ts';
import { listen, sendJson } from './http/listen.ts';

const TEMPORAL_WAIT_MS = 2000;

/** Serves /metrics and /health. It has a port of its own and no token, so that a scraper holds none that opens a shell. */
export async function startMonitor(host: Host, client: Client, at: { host: string; port: number }) {
  const { metrics, capacity, records } = host;
  let asking: Promise<boolean> | undefined;

  async function sendMetrics(response: ServerResponse): Promise<void> {
    const running = [...records.openRuns].filter(([id, run]) => {
      const { state, agent } = resultOf({ id }, run);
      return state === 'running' && !agent && !run.isClosed;
    });
    metrics.openLaunches.set(records.openRuns.size);
    metrics.runningAgents.set(running.length);
    metrics.hasCapacity.set(Number((await capacity.whyFull()) === undefined));
    const text = await metrics.registry.metrics();
    response.writeHead(200, { 'content-type': metrics.registry.contentType }).end(text);
  }

  async function sendHealth(response: ServerResponse): Promise<void> {
    // During an outage the call is retried for long, so probes share one.
    asking ??= client.workflowService
      .describeNamespace({ namespace: client.options.namespace })
      .then(Boolean, () => false)
      .finally(() => (asking = undefined));
    const hasTemporal = await Promise.race([asking, sleep(TEMPORAL_WAIT_MS, false, { ref: false })]);
    const status = capacity.isDraining() ? 'draining' : hasTemporal ? 'ok' : 'no-temporal';
    const facts = {
      host: host.hostName,
      hostId: host.hostId,
      launches: records.openRuns.size,
      full: await capacity.whyFull(),
    };
    sendJson(response, status === 'ok' ? 200 : 503, { status, ...facts });
  }

  const routes = new Map(Object.entries({ '/metrics': sendMetrics, '/health': sendHealth }));
  const server = createServer(({ url = '' }, response) => {
    const route = routes.get(url.replace(/\?.*/, ''));
    if (!route) sendJson(response, 404, { error: 'There are /metrics and /health.' });
    route?.(response).catch((error: unknown) => {
      sendJson(response, 500, { error: messageOf(error) });
    });
  });
  await listen(server, host, 'monitor', at);
  return () => {
    server.close().closeAllConnections();
  };
}
