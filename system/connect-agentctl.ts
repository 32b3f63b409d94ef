import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { lstat } from 'node:fs/promises';
import { connect, type Socket } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { makeFolder } from './files.ts';
import { shortHash, type Environment } from './home.ts';
import { builtFile } from './package.ts';

/** macOS allows 104 bytes, and Linux silently cuts a longer path short. */
const LONGEST_SOCKET_PATH = 100;

export interface Installation {
  /** The folder for agentctl's sockets. */
  sockets?: string;
  /** Default: this package's own. */
  agentctl?: string;
}

/** Connects to the agentctl of `folder` on this machine, starting it first if none listens. */
export async function connectToAgentctl(
  folder: string,
  env: Environment,
  { sockets, agentctl }: Installation,
): Promise<Socket> {
  const path = await socketPath(shortHash(folder), sockets);
  try {
    return await dial(path);
  } catch {
    await start(agentctl ?? builtFile('#agentctl'), folder, path, env);
    return dial(path);
  }
}

async function dial(path: string): Promise<Socket> {
  const socket = connect(path);
  await once(socket, 'connect');
  return socket;
}

async function start(program: string, folder: string, socket: string, env: Environment): Promise<void> {
  await makeFolder(folder);
  const child = spawn(process.execPath, [program, 'supervise', folder, socket], {
    cwd: '/',
    env,
    detached: true,
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  await once(child, 'spawn');
  child.unref();
  // It closes its output once it listens, having printed only what went wrong.
  const complaint = await text(child.stdout);
  if (complaint !== '') throw new Error(`agentctl did not start: ${complaint}`);
}

/** A path for a socket, in a folder that is this user's alone. `spare` bytes can be added to it. */
export async function socketPath(name: string, preferred: string | undefined, spare = 0): Promise<string> {
  const fits = preferred !== undefined && Buffer.byteLength(join(preferred, name)) + spare <= LONGEST_SOCKET_PATH;
  const folder = fits ? preferred : `/tmp/slipway-${String(process.getuid?.())}`;
  await makeFolder(folder);
  const stats = await lstat(folder);
  if (!stats.isDirectory() || stats.uid !== process.getuid?.() || (stats.mode & 0o077) !== 0) {
    throw new Error(`${folder} is to hold sockets, but is not a folder of this user's alone. Remove it.`);
  }
  return join(folder, name);
}
