// The worker reaches a running sandbox through named pipes in a folder that is read-only inside. A socket would have to
// be made inside, where the launch could replace it with a link to any socket of the host.
import { randomUUID } from 'node:crypto';
import { closeSync, constants, openSync, rmSync, writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { Duplex } from 'node:stream';
import { lastLines, MAX_OUTPUT_CHARACTERS } from '../../contract/text.ts';
import { errorCode } from '../../system/files.ts';
import type { SandboxFolders } from './folders.ts';
import { findSandbox } from './process.ts';

/** Creates named pipes that the sandbox's user can open. */
export type MakePipes = (paths: string[]) => Promise<unknown>;

const { O_NONBLOCK, O_RDONLY, O_RDWR, O_WRONLY } = constants;
const CHECK_INTERVAL_MS = 200;
const STDERR_GRACE_MS = 100;

export function controlPipeOf({ link }: Pick<SandboxFolders, 'link'>): string {
  return join(link, 'control');
}

/** Whether the sandbox's start script is there to open shells. */
export function isListening(folders: SandboxFolders): boolean {
  try {
    closeSync(openSync(controlPipeOf(folders), O_WRONLY | O_NONBLOCK));
    return findSandbox(folders) !== undefined;
  } catch (error) {
    if (errorCode(error) === 'ENXIO' || errorCode(error) === 'ENOENT') return false;
    throw error;
  }
}

/** Opens a shell in a running sandbox. It reads its commands from the stream. */
export async function openShell(folders: SandboxFolders, makePipes: MakePipes) {
  const name = randomUUID();
  const pipe = (kind: string) => join(folders.link, `${name}.${kind}`);
  const paths = ['in', 'out', 'err'].map(pipe);
  await makePipes(paths);
  const read = (kind: string) => new Socket({ fd: openSync(pipe(kind), O_RDONLY | O_NONBLOCK), writable: false });
  const [stdout, errors] = [read('out'), read('err').setEncoding('utf8')];
  // Opened for reading too, since the shell has not opened its end yet.
  const stdin = new Socket({ fd: openSync(pipe('in'), O_RDWR | O_NONBLOCK), readable: false });
  const stream = Duplex.from({ readable: stdout, writable: stdin }).on('error', () => undefined);

  // A pipe that never had a writer does not end, so the death of the sandbox would go unnoticed.
  const watch = setInterval(() => {
    if (stdout.bytesRead > 0) stopWatching();
    else if (!findSandbox(folders)) stream.destroy();
  }, CHECK_INTERVAL_MS);
  const stopWatching = () => {
    clearInterval(watch);
    for (const path of paths) rmSync(path, { force: true });
  };
  let tail = '';
  errors.on('data', (text: string) => (tail = (tail + text).slice(-MAX_OUTPUT_CHARACTERS)));
  const stderr = new Promise<string>((resolve) => {
    errors.on('error', () => undefined);
    errors.on('close', () => {
      resolve(lastLines(tail));
    });
  });
  stream.on('end', () => stream.destroy());
  stream.on('close', () => {
    stopWatching();
    for (const socket of [stdin, stdout]) socket.destroy();
    setTimeout(() => errors.destroy(), STDERR_GRACE_MS).unref();
  });

  try {
    const control = openSync(controlPipeOf(folders), O_WRONLY | O_NONBLOCK);
    try {
      writeSync(control, `${name}\n`);
    } finally {
      closeSync(control);
    }
  } catch (error) {
    stream.destroy();
    throw error;
  }
  return { stream, stderr };
}
