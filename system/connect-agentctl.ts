import { lstat } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { makeFolder, makeFolderDurably } from './files.ts';
import { shortHash, type Environment } from './home.ts';
import type { Machine } from './machine.ts';
import { builtFile } from './package.ts';
import { connectToSocket, startDetachedServer } from './start-server.ts';

/** macOS limits a socket's path to 104 bytes, and Linux silently truncates a path that is too long. */
const MAX_SOCKET_PATH_BYTES = 100;

/** Where agentctl's files are on a machine. */
export interface Installation {
  /**
   * The folder for agentctl's sockets.
   * @default `/tmp/slipway-UID`
   */
  sockets?: string;
  /**
   * The path of the agentctl bundle.
   * @default the bundle in this package
   */
  agentctl?: string;
}

/** Connects to the agentctl that keeps its state in `folder`. Starts that agentctl first if it is not listening. */
export async function connectToAgentctl(
  machine: Pick<Machine, 'run'>,
  folder: string,
  env: Environment,
  { sockets, agentctl }: Installation,
): Promise<Socket> {
  const path = await socketPath(shortHash(folder), sockets);
  try {
    return await connectToSocket(path);
  } catch {
    await makeFolderDurably(folder);
    await startDetachedServer(
      machine,
      'agentctl',
      [agentctl ?? builtFile('#agentctl'), 'supervise', folder, path],
      env,
    );
    return connectToSocket(path);
  }
}

/**
 * Returns a path for a Unix socket, in a folder that only this user can access. Uses the `preferred` folder if the path
 * fits the length limit, and a folder in /tmp otherwise. `extraBytes` leaves room for a suffix that the caller adds.
 */
export async function socketPath(name: string, preferred: string | undefined, extraBytes = 0): Promise<string> {
  const fits =
    preferred !== undefined && Buffer.byteLength(join(preferred, name)) + extraBytes <= MAX_SOCKET_PATH_BYTES;
  const folder = fits ? preferred : `/tmp/slipway-${String(process.getuid?.())}`;
  await makeFolder(folder);
  const stats = await lstat(folder);
  if (!stats.isDirectory() || stats.uid !== process.getuid?.() || (stats.mode & 0o077) !== 0) {
    throw new Error(
      `${folder} is needed for sockets, but it is not a folder that only this user can access. Remove it.`,
    );
  }
  return join(folder, name);
}
