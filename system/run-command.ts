import { spawn, type ChildProcessByStdio } from 'node:child_process';
import { once } from 'node:events';
import { createReadStream, existsSync } from 'node:fs';
import { pipeline, type Readable, type Writable } from 'node:stream';
import { text as readAll } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../contract/failure.ts';
import { endProcesses } from './end-processes.ts';
import { errorCode } from './files.ts';
import type { Command, CommandResult } from './machine.ts';
import { identifyChild } from './process-table.ts';

const GRACE_MS = 2000;
const LINGER_MS = 300;
const MAX_STDERR_CHARACTERS = 256 * 1024;
/** Below the length of the longest string that V8 can make. */
const MAX_STDOUT_BYTES = 500 * 1024 * 1024;

/**
 * Runs a command as a child of this process. It uses Node's `spawn`, because execa triples the processor time that a
 * start costs this process, and a launch runs dozens of git commands.
 */
export async function runCommand(command: Command): Promise<CommandResult> {
  const { encoding = 'utf8', signal, stallMs, onOutput } = command;
  signal?.throwIfAborted();
  let child;
  try {
    if (command.isServer) return await startServer(command);
    child = await start(command);
  } catch (error) {
    // Node also reports ENOENT if the working directory is missing.
    const isMissing = errorCode(error) === 'ENOENT' && existsSync(command.cwd ?? '.');
    return { status: isMissing ? 'missing' : 'unstartable', stdout: '', stderr: messageOf(error) };
  }

  let killing: Promise<unknown> | undefined;
  const kill = () => {
    const leader = child.exitCode === null && child.pid !== undefined ? identifyChild(child.pid) : undefined;
    killing ??= endProcesses({ leaders: leader ? [leader] : [] }, GRACE_MS);
  };
  const stallTimer = stallMs === undefined ? undefined : setTimeout(kill, stallMs);
  const stdout: Buffer[] = [];
  let [stdoutBytes, stderr] = [0, ''];
  child.stdout.on('data', (chunk: Buffer) => {
    if ((stdoutBytes += chunk.length) > MAX_STDOUT_BYTES) kill();
    else stdout.push(chunk);
  });
  child.stderr.setEncoding('utf8').on('data', (text: string) => {
    stderr = (stderr + text).slice(-MAX_STDERR_CHARACTERS);
  });
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (chunk: Buffer | string) => {
      stallTimer?.refresh();
      onOutput?.(chunk.toString());
    });
  }
  // An SSH tunnel or a credential helper can leave a child running that keeps stderr open forever.
  child.on('exit', () => setTimeout(() => setImmediate(() => child.stderr.destroy()), LINGER_MS).unref());
  signal?.addEventListener('abort', kill);
  const [exitCode] = (await once(child, 'close')) as [number | null];
  clearTimeout(stallTimer);
  signal?.removeEventListener('abort', kill);
  await killing;
  // A service manager signals every process at once. If a signal killed the command, wait briefly for the worker to get
  // its own and abort, so that this counts as a shutdown and not as a failed command.
  if (exitCode === null && !killing) await sleep(LINGER_MS);
  signal?.throwIfAborted();

  if (stdoutBytes > MAX_STDOUT_BYTES)
    return { status: 'killed', stdout: '', stderr: `It printed more than ${MAX_STDOUT_BYTES} bytes.` };
  const status = killing ? 'stalled' : (exitCode ?? 'killed');
  return { status, stdout: Buffer.concat(stdout).toString(encoding), stderr };
}

async function start({ argv: [program, ...args], cwd, env, input, inputFile, encoding }: Command) {
  const hasInput = (input ?? inputFile) !== undefined;
  // A detached command has no terminal, so it cannot prompt, and it does not receive a Ctrl-C that is meant for the
  // worker.
  const child = spawn(program, args, {
    cwd,
    env,
    detached: true,
    stdio: [hasInput ? 'pipe' : 'ignore', 'pipe', 'pipe'],
  });
  await once(child, 'spawn');
  // A command does not have to read its input, so a write error is ignored.
  const stdin = child.stdin?.on('error', () => undefined);
  if (stdin && inputFile !== undefined) pipeline(createReadStream(inputFile), stdin, () => undefined);
  else stdin?.end(input, encoding ?? 'utf8');
  return child as ChildProcessByStdio<Writable | null, Readable, Readable>;
}

async function startServer({ argv: [program, ...args], cwd, env }: Command): Promise<CommandResult> {
  const child = spawn(program, args, { cwd, env, detached: true, stdio: ['ignore', 'pipe', 'ignore'] });
  await once(child, 'spawn');
  child.unref();
  return { status: 0, stdout: await readAll(child.stdout), stderr: '' };
}
