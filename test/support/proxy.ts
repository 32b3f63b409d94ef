import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { request, type IncomingMessage, type RequestOptions } from 'node:http';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { startProxy } from '../../host/proxy/control.ts';
import { readLedger } from '../../proxy/ledger.ts';
import type { Entrance, Policy } from '../../proxy/protocol.ts';
import { findProcesses } from '../../system/end-processes.ts';
import type { Environment } from '../../system/home.ts';
import { localMachine } from '../../system/local-machine.ts';
import type { Sandbox } from './sandbox.ts';
import { isRunning, until } from './wait.ts';

export const OWN_PORT = 61080;

/** A real launch proxy with no launch, and a client on the socket that a sandbox would use. */
export async function startTestProxy(
  sandbox: Sandbox,
  first: Partial<Policy>,
  env: Environment = {},
  entrance?: Entrance,
) {
  const folder = sandbox.path('proxy');
  mkdirSync(folder);
  const [socketPath, ledger] = [join(folder, 's'), join(folder, 'ledger')];
  const host = { home: sandbox.home, machine: localMachine({}), env: { ...sandbox.env, LC_PROXY: folder, ...env } };
  const start = () => startProxy(host, folder, ledger);
  let control = await start();
  const configure = (policy: Partial<Policy>) =>
    control.call('configure', {
      policy: { runId: 'run', hosts: [], forgeHosts: [], graceMs: 60_000, ...policy },
      entrance: entrance ?? { socket: socketPath, port: OWN_PORT },
    });
  const port = (await configure(first))?.value ?? 0;
  const open = (options: RequestOptions) =>
    request({ socketPath, agent: false, ...options }).on('error', () => undefined);

  return {
    port,
    configure,
    open,
    awaitBudget: () => control.call('awaitBudget', null),
    ledger: () => readLedger(ledger),
    denied: () => readLedger(ledger).denials.map(({ host }) => host),
    async send(options: RequestOptions, body?: string) {
      const [answer] = (await once(open(options).end(body), 'response')) as [IncomingMessage];
      return { status: answer.statusCode, headers: answer.headers, body: await text(answer) };
    },
    async connect(authority: string) {
      const connected = await once(open({ method: 'CONNECT', path: authority }).end(), 'connect');
      const [{ statusCode }, socket] = connected as [IncomingMessage, Socket];
      return { status: statusCode, socket: socket.on('error', () => undefined) };
    },
    async killForwarder() {
      const processes = findProcesses({ marker: `LC_PROXY=${folder}` });
      const children = processes.filter(({ parent }) => processes.some(({ pid }) => pid === parent));
      for (const { pid } of children) process.kill(pid, 'SIGKILL');
      await until(() => children.every(({ pid }) => !isRunning(pid)));
    },
    async killAndReplace() {
      for (const { pid } of findProcesses({ marker: `LC_PROXY=${folder}` })) process.kill(pid, 'SIGKILL');
      await once(control.socket, 'close');
      control = await start();
      await configure(first);
    },
  };
}
