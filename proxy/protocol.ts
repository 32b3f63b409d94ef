// What the worker and a launch proxy say to each other, over the proxy's control socket.
import type { Budget, Price } from '../contract/budget.ts';
import type { Environment } from '../system/home.ts';

/** What a launch may do now. The worker sends the whole of it at each change. */
export interface Policy {
  /** The run that refused hosts are recorded for. */
  runId: string;
  /** Patterns of the hosts that may be reached. */
  hosts: string[];
  /** Like `hosts`, for the repository's forge, which may have a private address. */
  forgeHosts: string[];
  /** Present only while the agent runs. */
  models?: ModelAccess;
  /** How long calls that are in flight when `models` ends may go on, so that their usage is known. */
  graceMs: number;
  /** How long the proxy stays without a worker. Absent while the run is open: it then stays until it is closed. */
  lingerMs?: number;
}

export interface ModelAccess {
  routes: ModelRoute[];
  budget: Budget;
  prices: Record<string, Price>;
  /** The agent's deadline, after which no call passes, even if no worker is there to say so. */
  until?: number;
}

/** A request for `/NAME/PATH` that has one of the placeholders goes to `UPSTREAM/PATH`, with the real key. */
export interface ModelRoute {
  name: string;
  upstream: string;
  keys: { placeholder: string; key: string }[];
}

/** How connections from the launch's machine reach the proxy. In both cases, the forwarder listens on that machine. */
export type Entrance = SocketEntrance | ShellEntrance;

/** The sandbox runs the forwarder itself, which connects to this socket. */
export interface SocketEntrance {
  socket: string;
  port: number;
}

/** The proxy starts a shell on the machine, runs the forwarder in it, and receives connections over its stdio. */
export interface ShellEntrance {
  argv: [string, ...string[]];
  env: Environment;
  /** Folders to put at the front of the machine's PATH. */
  path: string[];
  /** The forwarder's source. */
  forwarder: string;
  /** The port that the launch has had so far, or 0 for any. */
  port: number;
}

export interface LaunchProxy {
  /** Puts a policy into effect, and ends what it no longer allows. Returns the forwarder's port. */
  configure(call: { policy: Policy; entrance: Entrance }): Promise<number>;
  /** Resolves once the budget is used up. */
  awaitBudget(call: null): Promise<null>;
  /** Allows nothing more, waits for the calls in flight as `graceMs` says, and exits without an answer. */
  close(call: null): Promise<void>;
}

/** The start of the line with which the forwarder reports its port. */
export const FORWARDER_READY = 'slipway-forwarder ';
