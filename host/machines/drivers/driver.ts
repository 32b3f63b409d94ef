import { spawn } from 'node:child_process';
import { Duplex } from 'node:stream';
import { lastLines, OUTPUT_CHARACTERS } from '../../../contract/text.ts';
import type { Environment, Home } from '../../../system/home.ts';
import type { Command } from '../../../system/machine.ts';

/** All that a remote executor is: a place for a launch, and a stream to it. What it throws names the real cause. */
export interface ExecutorDriver {
  /** A POSIX shell there, which reads its commands from the stream. */
  shell(id: string, options: ShellOptions): Promise<Shell>;
  /** Where each launch has a machine of its own. Without this, launches share one, and each has a folder on it. */
  machines?: {
    /** Whether Slipway's folder there may outlive the machine. */
    isRootMounted: boolean;
    /** Makes the launch's machine, or adopts the one that is there. */
    provide(id: string, signal: AbortSignal): Promise<void>;
    /** Starts the machine again if it has stopped, so that its files can be had. */
    revive(id: string): Promise<MachineState>;
    destroy(id: string): Promise<void>;
    /** The launches that this host has made a machine for. */
    list(knownIds: () => Promise<string[]>): Promise<string[]>;
  };
}

export interface MachineState {
  /** What became of a machine that is no more, such as "was deleted". */
  gone?: string;
  /** When it last stopped for lack of memory. */
  outOfMemoryAt?: number;
}

/** Where Slipway's folder goes on a launch's own machine. Its HOME may be a mount, which other launches have too. */
export const MACHINE_ROOTS = ['/var/tmp/slipway', '/tmp/slipway'];

export interface ShellOptions {
  /** A stranger's code is to run there, so nothing of the user's may be forwarded. */
  isUntrusted: boolean;
}

export interface Shell {
  stream: Duplex;
  /** Settles once the stream has ended, with the last that was said on the side. */
  stderr: Promise<string>;
}

/** What a carrier has of its worker. */
export interface DriverContext {
  hostId: string;
  /** For the user's own `docker`, `ssh` or `kubectl`. */
  env: Environment;
  home: Home;
  /** Runs a program on the worker's host, and returns its output. It throws the program's complaint. */
  run(argv: [string, ...string[]], options?: Pick<Command, 'signal' | 'input'>): Promise<string>;
  /** One of the worker's variables, also one that its configuration names. */
  variable(name: string): string | undefined;
}

const LINGER_MS = 300;

export function notOnPath(program: string): string {
  return `${program} is not installed, or not on the worker's PATH.`;
}

/** The shell that a program on the worker's host leads to. */
export function spawnShell([program, ...args]: [string, ...string[]], env: Environment): Shell {
  // Detached, it has no terminal to prompt on, and gets no Ctrl-C that is meant for the worker.
  const child = spawn(program, args, { cwd: '/', env, detached: true });
  let said = '';
  child.stderr.setEncoding('utf8').on('data', (text: string) => (said = (said + text).slice(-OUTPUT_CHARACTERS)));
  const stream = Duplex.from({ readable: child.stdout, writable: child.stdin }).on('error', () => undefined);
  stream
    .on('end', () => stream.destroy())
    .on('close', () => setTimeout(() => child.kill('SIGKILL'), LINGER_MS).unref());
  // A shared connection or a proxy can outlive it, and hold its output open.
  child.on('exit', () => setTimeout(() => [stream, child.stderr].map((it) => it.destroy()), LINGER_MS).unref());
  const stderr = new Promise<string>((resolve) => {
    child.on('error', () => (said = notOnPath(program)));
    child.on('close', () => {
      stream.destroy();
      resolve(lastLines(said.replaceAll('\r', '')));
    });
  });
  return { stream, stderr };
}
