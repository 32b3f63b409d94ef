import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import { text } from 'node:stream/consumers';
import type { Environment } from './home.ts';

const STDOUT = 1;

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

/** For the started program: tells `startDetachedServer` that it is listening. */
export function reportListening(): void {
  closeSync(STDOUT);
  // No other file may get this descriptor.
  openSync('/dev/null', 'w');
}
