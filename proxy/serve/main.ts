// The launch proxy: `proxy.cjs CONTROL_SOCKET LEDGER`. It is a process of its own on the worker's host, so that model
// calls go on while the worker restarts. It holds its keys in memory only, and allows nothing until a worker has
// configured it.
import { once } from 'node:events';
import { existsSync, rmSync, writeSync } from 'node:fs';
import { createServer } from 'node:net';
import { dirname } from 'node:path';
import { messageOf } from '../../contract/failure.ts';
import { keepHeapSmall } from '../../system/heap.ts';
import { receive } from '../../system/messages.ts';
import { createRpc } from '../../system/rpc.ts';
import { reportListening } from '../../system/start-server.ts';
import { openLedger } from '../ledger.ts';
import type { LaunchProxy, Policy } from '../protocol.ts';
import { openEntrance } from './entrance.ts';
import { createHttpProxy } from './http.ts';

const FIRST_WORKER_TIMEOUT_MS = 10_000;
const CHECK_INTERVAL_MS = 1000;

async function serve(controlSocket: string, ledgerPath: string): Promise<void> {
  let policy: Policy = { runId: '', hosts: [], forgeHosts: [], graceMs: 0, lingerMs: FIRST_WORKER_TIMEOUT_MS };
  let port = 0;
  let opening: Promise<number> | undefined;
  const proxy = createHttpProxy(
    () => policy,
    openLedger(ledgerPath),
    () => port,
  );
  const methods: LaunchProxy = {
    async configure(call) {
      const [before, { models }] = [policy, call.policy];
      // The agent has its placeholders and addresses for good, even if the next worker has other variables.
      const routes = before.runId === call.policy.runId ? before.models?.routes : undefined;
      policy = models && routes?.length ? { ...call.policy, models: { ...models, routes } } : call.policy;
      await proxy.enforce();
      opening ??= openEntrance(call.entrance, (connection) => {
        proxy.accept(connection);
      }).catch((error: unknown) => {
        opening = undefined;
        throw error;
      });
      return (port = await opening);
    },
    awaitBudget: () => proxy.awaitBudget().then(() => null),
    async close() {
      policy = { ...policy, hosts: [], forgeHosts: [], models: undefined };
      await proxy.enforce();
      process.exit();
    },
  };

  let workers = 0;
  let aloneSince = Date.now();
  const control = createServer((socket) => {
    workers++;
    socket.on('close', () => --workers === 0 && (aloneSince = Date.now()));
    receive(socket, createRpc(socket, methods).onMessage);
  });
  rmSync(controlSocket, { force: true });
  await once(control.listen(controlSocket), 'listening');
  process.on('exit', () => control.close());
  process.on('SIGTERM', () => process.exit());
  setInterval(() => {
    const hasLingered = workers === 0 && Date.now() - aloneSince > (policy.lingerMs ?? Infinity);
    if (hasLingered || !existsSync(dirname(ledgerPath))) process.exit();
  }, CHECK_INTERVAL_MS);
}

const [controlSocket = '', ledgerPath = ''] = process.argv.slice(2);
serve(controlSocket, ledgerPath).then(
  () => {
    reportListening();
    keepHeapSmall();
  },
  (error: unknown) => {
    writeSync(1, messageOf(error));
    process.exit(1);
  },
);
