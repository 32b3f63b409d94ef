import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { createRpc } from '../../system/rpc.ts';
import { receive } from '../../system/messages.ts';
import { stayAwake } from './keep-awake.ts';
import { createRelay } from '../credentials/relay.ts';
import type { OpenCommandMessage, CredentialRequest } from '../protocol.ts';
import { createSupervisor } from './supervisor.ts';

const FIRST_CALLER_MS = 10_000;

/**
 * Answers on a socket for as long as there is a caller or a process to look after. All else that it knows is on disk,
 * so the next agentctl of this folder gives the same answers.
 */
export async function serve(folder: string, socketPath: string): Promise<void> {
  if (await isListening(socketPath)) return;
  rmSync(socketPath, { force: true });

  const letSleep = stayAwake();
  let reasons = 0;
  const stayFor = (work: Promise<unknown>) => {
    reasons++;
    void work.finally(() => {
      if (--reasons > 0) return;
      // This also removes the socket, so the next caller starts another agentctl.
      server.close();
      void letSleep().finally(() => process.exit());
    });
  };
  const secrets: string[] = [];
  const relay = createRelay(secrets, stayFor);
  const { open, ...supervisor } = createSupervisor({ folder, socketPath, secrets, relay, stayFor });
  const server = createServer((socket) => {
    stayFor(new Promise((resolve) => socket.on('close', resolve)));
    const conversation = createRpc(socket, {
      ...supervisor,
      credential: (want: CredentialRequest) => relay.credential(want),
      /** The worker says that it is one. */
      attend() {
        relay.attach(conversation.call);
      },
    });
    // A stream that carries a command takes no more questions: they would be its caller's.
    let command: ((message: object) => void) | undefined;
    receive(socket, (message) => {
      if (command) command(message);
      else if ('open' in message) command = open(message as OpenCommandMessage, socket);
      else conversation.onMessage(message);
    });
  });
  await once(server.listen(socketPath), 'listening');
  stayFor(Promise.race([once(server, 'connection'), sleep(FIRST_CALLER_MS)]));
}

async function isListening(path: string): Promise<boolean> {
  const socket = connect(path);
  try {
    await once(socket, 'connect');
    return true;
  } catch {
    return false;
  } finally {
    socket.destroy();
  }
}
