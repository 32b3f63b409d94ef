import { readText, writeDurably } from './files.ts';
import type { Home } from './home.ts';
import { isAlive, type ProcessIdentity } from './process-table.ts';

/** The state file of the embedded Temporal server, from which commands learn its address. */
export interface ServerState {
  process: ProcessIdentity;
  port: number;
  uiPort: number;
  isReady: boolean;
}

/** The state file that a worker writes once it is ready. */
export interface WorkerState {
  process: ProcessIdentity;
  /** Marks the git processes of this worker, so that the next worker can kill any that are still running. */
  marker: string;
  isEmbedded: boolean;
  taskQueue: string;
  gateway: string;
  /** The worker's PATH. */
  path: string;
  /** The names of the worker's other environment variables. Their values are never stored. */
  variables: string[];
}

export const readServerState = (home: Home) => readState<ServerState>(home.serverState);
export const readWorkerState = (home: Home) => readState<WorkerState>(home.workerState);
export const writeServerState = (home: Home, state: ServerState) =>
  writeDurably(home.serverState, JSON.stringify(state));
export const writeWorkerState = (home: Home, state: WorkerState) =>
  writeDurably(home.workerState, JSON.stringify(state));

export function ifRunning<T extends { process: ProcessIdentity }>(state: T | undefined): T | undefined {
  return state && isAlive(state.process) ? state : undefined;
}

export function serverAddresses({ port, uiPort }: ServerState) {
  return { address: `127.0.0.1:${port}`, ui: `http://127.0.0.1:${uiPort}` };
}

/** A damaged file counts as absent. A running worker writes its own again, and a server is found by its marker. */
async function readState<T extends { process: ProcessIdentity }>(path: string): Promise<T | undefined> {
  const text = await readText(path);
  try {
    const state = JSON.parse(text ?? '') as T;
    return typeof state.process.pid === 'number' ? state : undefined;
  } catch {
    return undefined;
  }
}
