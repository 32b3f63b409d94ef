import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import type { Environment } from './home.ts';
import type { Machine } from './machine.ts';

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
export async function startDetachedServer(
  { run }: Pick<Machine, 'run'>,
  name: string,
  args: string[],
  env: Environment,
): Promise<void> {
  const { status, stdout, stderr } = await run({ argv: [process.execPath, ...args], cwd: '/', env, isServer: true });
  if (status !== 0 || stdout !== '') throw new Error(`${name} did not start: ${stdout}${stderr}`);
}

/** For the started program: tells `startDetachedServer` that it is listening. */
export function reportListening(): void {
  closeSync(STDOUT);
  // No other file may get this descriptor.
  openSync('/dev/null', 'w');
}
