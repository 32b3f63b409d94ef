import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { text } from 'node:stream/consumers';
import type { Environment } from './home.ts';

export async function connectToSocket(path: string): Promise<Socket> {
  const socket = connect(path);
  await once(socket, 'connect');
  return socket;
}

/**
 * Starts a Node program that outlives this process. The program closes its stdout once it is listening, and prints
 * something there only if it failed to start.
 */
export async function startDetachedServer(name: string, args: string[], env: Environment): Promise<void> {
  const child = spawn(process.execPath, args, { cwd: '/', env, detached: true, stdio: ['ignore', 'pipe', 'ignore'] });
  await once(child, 'spawn');
  child.unref();
  const startupError = await text(child.stdout);
  if (startupError !== '') throw new Error(`${name} did not start: ${startupError}`);
}
