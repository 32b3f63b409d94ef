import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../contract/failure.ts';
import { receive, send, type Question, type Supervisor } from './protocol.ts';
import { createSupervisor } from './supervisor.ts';

const FIRST_CALLER_MS = 10_000;

/**
 * Answers on a socket for as long as there is a caller or a process to look after. All else that it knows is on disk,
 * so the next agentctl of this folder gives the same answers.
 */
export async function serve(folder: string, socketPath: string): Promise<void> {
  if (await isListening(socketPath)) return;
  rmSync(socketPath, { force: true });

  let reasons = 0;
  const stayFor = (work: Promise<unknown>) => {
    reasons++;
    void work.finally(() => {
      if (--reasons > 0) return;
      rmSync(socketPath, { force: true });
      process.exit();
    });
  };
  const supervisor = createSupervisor(folder, stayFor);
  const server = createServer((socket) => {
    stayFor(new Promise((resolve) => socket.on('close', resolve)));
    receive(socket, (message) => {
      const question = message as Question;
      if (!Object.hasOwn(supervisor, question.method)) throw new Error('That is no question.');
      const answered = answer(supervisor, socket, question);
      // A stop is seen through, even if the worker that asked for it dies.
      if (question.method === 'stop') stayFor(answered);
    });
  });
  await once(server.listen(socketPath), 'listening');
  stayFor(Promise.race([once(server, 'connection'), sleep(FIRST_CALLER_MS)]));
}

async function answer(supervisor: Supervisor, socket: Socket, { id, method, argument }: Question): Promise<void> {
  try {
    send(socket, { id, value: await supervisor[method](argument as never) });
  } catch (error) {
    send(socket, { id, error: messageOf(error) });
  }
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
