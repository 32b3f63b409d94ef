import { constants, createReadStream } from 'node:fs';
import * as fs from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { StringDecoder } from 'node:string_decoder';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import { endProcesses } from './end-processes.ts';
import { errorCode, ifPresent, makeFolder, readText } from './files.ts';
import type { Environment } from './home.ts';
import type { Command, Machine, Ran } from './machine.ts';
import { identify } from './process-table.ts';
import { reachAgentctl } from './reach-agentctl.ts';

const GRACE_MS = 2000;
const LINGER_MS = 300;
const STDERR_KEPT = 256 * 1024;

/** The machine that this process runs on. `sockets` is the folder for agentctl's sockets. */
export function localMachine(env: Environment, sockets?: string): Machine {
  return {
    env,
    run,
    async kindOf(path) {
      const stats = await ifPresent(fs.lstat(path));
      if (!stats) return undefined;
      if (stats.isSymbolicLink()) return 'link';
      if (stats.isDirectory()) return 'folder';
      return stats.isFile() ? 'file' : 'other';
    },
    list: (folder) => ifPresent(fs.readdir(folder)),
    read: readText,
    readBytes: (path, most) => buffer(createReadStream(path, { end: most - 1 })),
    realPath: (path) => ifPresent(fs.realpath(path)),
    makeTemporaryFolder: () => fs.mkdtemp(join(tmpdir(), 'slipway-')),
    async write(path, text) {
      await makeFolder(dirname(path));
      await fs.writeFile(path, text);
    },
    async makeFolder(path) {
      await fs.mkdir(path, { recursive: true });
    },
    copy: (from, to) =>
      fs.cp(from, to, {
        recursive: true,
        preserveTimestamps: true,
        verbatimSymlinks: true,
        mode: constants.COPYFILE_FICLONE,
      }),
    move: fs.rename,
    remove,
    reachAgentctl: (folder, agentctlEnv) => reachAgentctl(folder, agentctlEnv, sockets),
  };
}

async function run({ argv, cwd, env, input, encoding = 'utf8', signal, stallMs, onOutput }: Command): Promise<Ran> {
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
    const leader = child.exitCode === null && child.pid !== undefined ? identify(child.pid) : undefined;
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

async function remove(path: string): Promise<void> {
  const options = { recursive: true, force: true };
  try {
    await fs.rm(path, options);
  } catch (error) {
    // Some tools, such as Go, make their folders read-only.
    if (errorCode(error) !== 'EACCES') throw error;
    await execa('chmod', ['-R', 'u+rwX', path], { reject: false });
    await fs.rm(path, options);
  }
}
