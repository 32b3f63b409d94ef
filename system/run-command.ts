import { StringDecoder } from 'node:string_decoder';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import { endProcesses } from './end-processes.ts';
import type { Command, CommandResult } from './machine.ts';
import { identifyChild } from './process-table.ts';

const GRACE_MS = 2000;
const LINGER_MS = 300;
const MAX_STDERR_CHARACTERS = 256 * 1024;

/** Runs a command as a child of this process. */
export async function runCommand({
  argv,
  cwd,
  env,
  input,
  encoding = 'utf8',
  signal,
  stallMs,
  onOutput,
}: Command): Promise<CommandResult> {
  signal?.throwIfAborted();
  const [program, ...args] = argv;
  const child = execa(program, args, {
    cwd,
    env,
    extendEnv: false,
    ...(input === undefined ? { stdin: 'ignore' } : { input: Buffer.from(input, encoding) }),
    encoding: 'buffer',
    buffer: { stderr: false },
    maxBuffer: 2 ** 29,
    stripFinalNewline: false,
    reject: false,
    // A detached command has no terminal, so it cannot prompt, and it does not receive a Ctrl-C that is meant for the
    // worker.
    detached: true,
  });

  let killing: Promise<unknown> | undefined;
  const kill = () => {
    const leader = child.exitCode === null && child.pid !== undefined ? identifyChild(child.pid) : undefined;
    killing ??= endProcesses({ leaders: leader ? [leader] : [] }, GRACE_MS);
  };
  const stallTimer = stallMs === undefined ? undefined : setTimeout(kill, stallMs);
  let stderr = '';
  const decoder = new StringDecoder();
  child.stderr.on('data', (chunk: Buffer) => (stderr = (stderr + decoder.write(chunk)).slice(-MAX_STDERR_CHARACTERS)));
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (chunk: Uint8Array) => {
      stallTimer?.refresh();
      onOutput?.(Buffer.from(chunk).toString());
    });
  }
  // An SSH tunnel or a credential helper can leave a child running that keeps stderr open forever.
  child.on('exit', () => setTimeout(() => setImmediate(() => child.stderr.destroy()), LINGER_MS).unref());
  signal?.addEventListener('abort', kill);
  const result = await child;
  clearTimeout(stallTimer);
  signal?.removeEventListener('abort', kill);
  await killing;
  // A service manager signals every process at once. If a signal killed the command, wait briefly for the worker to get
  // its own and abort, so that this counts as a shutdown and not as a failed command.
  if (result.signal !== undefined && !killing) await sleep(LINGER_MS);
  signal?.throwIfAborted();

  if (result.exitCode === undefined && result.signal === undefined) {
    return { status: 'missing', stdout: '', stderr: result.originalMessage ?? '' };
  }
  const status = killing ? 'stalled' : (result.exitCode ?? 'killed');
  return { status, stdout: Buffer.from(result.stdout).toString(encoding), stderr };
}
