import { readText, writeDurably } from './files.ts';
import type { Home } from './home.ts';
import { isAlive, type ProcessIdentity } from './process-table.ts';

/** What the embedded Temporal server leaves on disk, so that commands find it. */
export interface ServerState {
  process: ProcessIdentity;
  port: number;
  uiPort: number;
  isReady: boolean;
}

/** What a worker leaves on disk once it is ready. */
export interface WorkerState {
  process: ProcessIdentity;
  /** Marks the git processes of this worker, so that the next one can end those that outlived it. */
  marker: string;
  isEmbedded: boolean;
  taskQueue: string;
  gateway: string;
  /** The worker's PATH, and the names of its other variables: never their values. */
  path: string;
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

async function readState<T>(path: string): Promise<T | undefined> {
  const text = await readText(path);
  return text === undefined ? undefined : (JSON.parse(text) as T);
}
