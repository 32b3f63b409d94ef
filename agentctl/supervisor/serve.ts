import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode } from '../../system/files.ts';
import { createRpc } from '../../system/rpc.ts';
import { receive } from '../../system/messages.ts';
import { keepAwake } from './keep-awake.ts';
import { createRelay } from '../credentials/relay.ts';
import type { OpenCommandMessage, CredentialRequest } from '../protocol.ts';
import { createSupervisor } from './supervisor.ts';

const FIRST_CLIENT_TIMEOUT_MS = 10_000;

/**
 * Serves the socket for as long as a client is connected or a process is running. The rest of agentctl's state is on
 * disk, so the next agentctl for this folder gives the same answers.
 */
export async function serve(folder: string, socketPath: string): Promise<void> {
  if (await isListening(socketPath)) return;
  rmSync(socketPath, { force: true });

  const allowSleep = keepAwake();
  let pendingWork = 0;
  const keepAliveUntil = (work: Promise<unknown>) => {
    pendingWork++;
    void Promise.allSettled([work]).then(() => {
      if (--pendingWork > 0) return;
      // Closing the server also unlinks the socket, so the next client starts a new agentctl.
      server.close();
      void allowSleep().finally(() => process.exit());
    });
  };
  const secrets: string[] = [];
  const relay = createRelay(secrets, keepAliveUntil);
  const { open, ...supervisor } = createSupervisor({ folder, socketPath, secrets, relay, keepAliveUntil });
  const server = createServer((socket) => {
    keepAliveUntil(new Promise((resolve) => socket.on('close', resolve)));
    const rpc = createRpc(socket, {
      ...supervisor,
      credential: (request: CredentialRequest) => relay.credential(request),
      /** Registers this connection as the worker's, so that it receives credential requests. */
      attend() {
        relay.registerWorker(rpc.call);
      },
    });
    // Once a connection carries a command, it accepts no more RPC calls: all further messages come from the command's
    // caller, not from the worker.
    let onCommandMessage: ((message: object) => void) | undefined;
    receive(socket, (message) => {
      if (onCommandMessage) onCommandMessage(message);
      else if ('open' in message) onCommandMessage = open(message as OpenCommandMessage, socket);
      else rpc.onMessage(message);
    });
  });
  await once(server.listen(socketPath), 'listening');
  keepAliveUntil(Promise.race([once(server, 'connection'), sleep(FIRST_CLIENT_TIMEOUT_MS)]));
}

async function isListening(path: string): Promise<boolean> {
  const socket = connect(path);
  try {
    await once(socket, 'connect');
    return true;
  } catch (error) {
    // After any other error, such as a full backlog, an agentctl may well be running. Its socket must stay.
    if (errorCode(error) === 'ENOENT' || errorCode(error) === 'ECONNREFUSED') return false;
    throw error;
  } finally {
    socket.destroy();
  }
}
