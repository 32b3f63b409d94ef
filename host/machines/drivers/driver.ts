import { spawn } from 'node:child_process';
import { Duplex } from 'node:stream';
import type { Config } from '../../../contract/config.ts';
import { lastLines, MAX_OUTPUT_CHARACTERS } from '../../../contract/text.ts';
import type { ShellEntrance, SocketEntrance } from '../../../proxy/protocol.ts';
import { errorCode } from '../../../system/files.ts';
import type { Environment, Home } from '../../../system/home.ts';
import type { Command, Machine } from '../../../system/machine.ts';

/**
 * What each kind of remote executor implements: a machine for a launch, and a shell on that machine. The errors that a
 * driver throws name the underlying cause.
 */
export interface ExecutorDriver {
  /** Opens a POSIX shell on the launch's machine. The shell reads its commands from the stream. */
  shell(id: string, options: ShellOptions): Promise<Shell>;
  /**
   * Present if the driver itself gives the machine a folder for this launch alone, and agentctl's bundles. Otherwise
   * the worker finds a folder, and uploads the bundles.
   */
  installation?(id: string): { root: string; agentctl: string };
  /** Lets the machine read a file of the host while `use` runs. Returns false, without calling `use`, if it cannot. */
  withExposedFile?(id: string, path: string, use: (pathInside: string) => Promise<void>): Promise<boolean>;
  /** Where a machine sees its launch's folder of shared history. Default: at the same path as the worker's host. */
  sharedHistoryMount?: string;
  /** How the launch's machine reaches its launch proxy. Absent if it cannot. */
  proxyEntrance?(id: string): SocketEntrance | Pick<ShellEntrance, 'argv' | 'env'>;
  /** Present if each launch has its own machine. Otherwise launches share one machine, with a folder each. */
  machines?: {
    /** Whether Slipway's folder is on a mount that may outlive the machine. */
    isRootMounted: boolean;
    /**
     * Creates the launch's machine, or reuses it if it exists. With `spareId`, it takes over that spare's machine, or else
     * creates one with the same paths. Only the executors that have spares get one.
     */
    provide(id: string, signal: AbortSignal, spareId?: string): Promise<void>;
    /** Restarts the machine if it has stopped, so that its files can be read. */
    ensureRunning(id: string): Promise<MachineState>;
    /** Ends the machine's processes, and keeps its files. Present if the machine is quick to start again. */
    stop?(id: string): Promise<void>;
    destroy(id: string): Promise<void>;
    /** The ids of the launches that have a machine created by this host. */
    list(knownIds: () => Promise<string[]>): Promise<string[]>;
  };
}

export interface MachineState {
  /** Set if the machine no longer exists: what happened to it, such as "was deleted". */
  gone?: string;
  /** When the machine was last OOM-killed. */
  outOfMemoryAt?: number;
}

export interface ShellOptions {
  /** Untrusted code will run on the machine, so none of the user's credentials may be forwarded. */
  isUntrusted: boolean;
}

export interface Shell {
  stream: Duplex;
  /** Resolves with the last lines of stderr, once the stream has ended. */
  stderr: Promise<string>;
  /** Resolves once the rest of the machine is ready, if the shell could start before that. */
  ready?: Promise<void>;
}

/** What the worker provides to a driver. */
export interface DriverContext {
  hostId: string;
  /** The environment for the user's `docker`, `ssh` or `kubectl`. */
  env: Environment;
  home: Home;
  cache: Config['cache'];
  /** The worker's host. */
  machine: Machine;
  /** The commands of the agents that a request can name. */
  agentCommands: () => string[][];
  /** The folders of the packages that agentctl loads, by name. */
  agentctlPackages: () => Record<string, string>;
  /** Runs a program on the worker's host, and returns its stdout. If the program fails, throws with its stderr. */
  run(argv: [string, ...string[]], options?: Pick<Command, 'signal' | 'input'>): Promise<string>;
  /** Reads one of the worker's variables, including those that `env` omits because the configuration names them. */
  variable(name: string): string | undefined;
}

const CLOSE_GRACE_MS = 300;

export function notOnPath(program: string): string {
  return `${program} is not installed, or not on the worker's PATH.`;
}

/** Spawns a program, such as `ssh` or `docker exec`, whose stdin and stdout are those of a remote shell. */
export function spawnShell([program, ...args]: [string, ...string[]], env: Environment): Shell {
  // A detached child has no terminal to prompt on, and does not receive a Ctrl-C that is meant for the worker.
  const child = spawn(program, args, { cwd: '/', env, detached: true });
  let stderrTail = '';
  child.stderr
    .setEncoding('utf8')
    .on('data', (text: string) => (stderrTail = (stderrTail + text).slice(-MAX_OUTPUT_CHARACTERS)));
  const stream = Duplex.from({ readable: child.stdout, writable: child.stdin }).on('error', () => undefined);
  stream
    .on('end', () => stream.destroy())
    .on('close', () => setTimeout(() => child.kill('SIGKILL'), CLOSE_GRACE_MS).unref());
  // An SSH master connection or a proxy can outlive the child, and keep its stdout and stderr open.
  child.on('exit', () =>
    setTimeout(() => [stream, child.stderr].map((pipe) => pipe.destroy()), CLOSE_GRACE_MS).unref(),
  );
  const stderr = new Promise<string>((resolve) => {
    child.on('error', (error) => (stderrTail = errorCode(error) === 'ENOENT' ? notOnPath(program) : error.message));
    child.on('close', () => {
      stream.destroy();
      resolve(lastLines(stderrTail.replaceAll('\r', '')));
    });
  });
  return { stream, stderr };
}
