import { StringDecoder } from 'node:string_decoder';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import { endProcesses } from './end-processes.ts';
import type { Command, CommandResult } from './machine.ts';
import { identifyChild } from './process-table.ts';

const GRACE_MS = 2000;
const LINGER_MS = 300;
const STDERR_KEPT = 256 * 1024;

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
    // Without a terminal nothing can prompt, and a Ctrl-C that is meant for the worker does not fail the command.
    detached: true,
  });

  let ending: Promise<unknown> | undefined;
  const end = () => {
    const leader = child.exitCode === null && child.pid !== undefined ? identifyChild(child.pid) : undefined;
    ending ??= endProcesses({ leaders: leader ? [leader] : [] }, GRACE_MS);
  };
  const stall = stallMs === undefined ? undefined : setTimeout(end, stallMs);
  let stderr = '';
  const decoder = new StringDecoder();
  child.stderr.on('data', (chunk: Buffer) => (stderr = (stderr + decoder.write(chunk)).slice(-STDERR_KEPT)));
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (chunk: Uint8Array) => {
      stall?.refresh();
      onOutput?.(Buffer.from(chunk).toString());
    });
  }
  // A tunnel or a credential helper can leave a child behind that holds this open for good.
  child.on('exit', () => setTimeout(() => setImmediate(() => child.stderr.destroy()), LINGER_MS).unref());
  signal?.addEventListener('abort', end);
  const ran = await child;
  clearTimeout(stall);
  signal?.removeEventListener('abort', end);
  await ending;
  // A service manager signals every process at once. The worker's own signal must not come too late to count.
  if (ran.signal !== undefined && !ending) await sleep(LINGER_MS);
  signal?.throwIfAborted();

  if (ran.exitCode === undefined && ran.signal === undefined) {
    return { status: 'missing', stdout: '', stderr: ran.originalMessage ?? '' };
  }
  const status = ending ? 'stalled' : (ran.exitCode ?? 'killed');
  return { status, stdout: Buffer.from(ran.stdout).toString(encoding), stderr };
}
