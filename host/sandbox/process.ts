import { spawn } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { json, text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../contract/failure.ts';
import { FORWARDER_READY } from '../../proxy/protocol.ts';
import { signal } from '../../system/end-processes.ts';
import { errorCode } from '../../system/files.ts';
import { identify, isAlive, type ProcessIdentity } from '../../system/process-table.ts';
import { INFO_DESCRIPTOR, STARTED } from './command.ts';
import type { SandboxFolders } from './folders.ts';
import { startFailure } from './unavailable.ts';

const START_TIMEOUT_MS = 60_000;
const KILL_TIMEOUT_MS = 30_000;

/**
 * Starts a sandbox that outlives the worker, and returns once it can open shells. `forwarding` resolves once its
 * forwarder listens too, so a shell's own start need not wait for that.
 */
export async function spawnSandbox([program, ...args]: [string, ...string[]], folders: SandboxFolders) {
  // bubblewrap's own environment can be read inside, in /proc/1/environ.
  const child = spawn(program, args, { cwd: '/', env: {}, detached: true, stdio: ['pipe', 'pipe', 'pipe', 'pipe'] });
  child.unref();
  child.on('error', (error) => child.stderr.destroy(error)).stdin.on('error', () => undefined);
  const stderr = text(child.stderr).catch(messageOf);
  const lines = createInterface(child.stdout);
  const nextLine = lines[Symbol.asyncIterator]();
  const deadline = setTimeout(() => {
    child.stderr.destroy(new Error(`it was not ready within ${START_TIMEOUT_MS / 1000} s.`));
    disconnect();
  }, START_TIMEOUT_MS);
  function disconnect(): void {
    clearTimeout(deadline);
    lines.close();
    for (const pipe of child.stdio) pipe?.destroy();
  }
  async function expectLine(start: string): Promise<void> {
    if (String((await nextLine.next()).value).startsWith(start)) return;
    const failure = startFailure(await stderr);
    disconnect();
    throw failure;
  }

  try {
    const info = await json(child.stdio[INFO_DESCRIPTOR] as Readable).catch(() => ({}));
    const identity = identify((info as { 'child-pid'?: number })['child-pid'] ?? 0);
    if (identity) writeFileSync(folders.identity, JSON.stringify(identity));
    child.stdin.end(identity ? 'go\n' : '');
    await expectLine(STARTED);
  } catch (error) {
    disconnect();
    await killSandbox(folders);
    throw error;
  }
  const forwarding = expectLine(FORWARDER_READY).then(disconnect);
  forwarding.catch(() => undefined);
  return { forwarding };
}

/** The sandbox's first process, if it is running. */
export function findSandbox({ identity }: Pick<SandboxFolders, 'identity'>): ProcessIdentity | undefined {
  try {
    const known = JSON.parse(readFileSync(identity, 'utf8')) as ProcessIdentity;
    return isAlive(known) ? known : undefined;
  } catch (error) {
    // A sandbox whose identity was not written in full was never told to go on.
    if (error instanceof SyntaxError || errorCode(error) === 'ENOENT') return undefined;
    throw error;
  }
}

/** Ends every process of a sandbox. The kernel lets the first process end only after all the others. */
export async function killSandbox(folders: Pick<SandboxFolders, 'identity'>): Promise<void> {
  const init = findSandbox(folders);
  if (!init) return;
  signal(init.pid, 'SIGKILL');
  const until = Date.now() + KILL_TIMEOUT_MS;
  while (isAlive(init)) {
    if (Date.now() > until) throw new Error(`The sandbox's process ${init.pid} did not end when it was killed.`);
    await sleep(5);
  }
}
