import { createHash } from 'node:crypto';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { repoIdentity, repoName } from '../contract/repo.ts';

export type Environment = Record<string, string | undefined>;

export type Home = ReturnType<typeof homeAt>;

/** `SLIPWAY_HOME`, or else Slipway's folder in the user's state directory. */
export function findHome(env: Environment): Home {
  const state = process.platform === 'darwin' ? 'Library/Application Support' : '.local/state';
  return homeAt(resolve(env.SLIPWAY_HOME || join(env.XDG_STATE_HOME || join(homedir(), state), 'slipway')));
}

/** Where everything is kept. */
export function homeAt(root: string) {
  const launches = join(root, 'launches');
  return {
    root,
    config: join(root, 'config.yaml'),
    hostId: join(root, 'host-id'),
    gatewayToken: join(root, 'gateway-token'),
    workerState: join(root, 'worker.json'),
    workerLog: join(root, 'worker.log'),
    serverState: join(root, 'temporal', 'server.json'),
    serverLog: join(root, 'temporal', 'server.log'),
    serverDatabase: join(root, 'temporal', 'temporal.db'),
    knownHosts: join(root, 'known_hosts'),
    tools: join(root, 'tools'),
    sockets: join(root, 'sockets'),
    launches,
    lock: (name: string) => join(root, 'locks', name),
    launch: (id: string) => join(launches, id),
    record: (id: string) => join(launches, id, 'record.json'),
    log: (id: string) => join(launches, id, 'log.jsonl'),
    workspace: (id: string) => join(root, 'workspaces', id),
    snapshotStores: join(root, 'snapshots'),
    snapshotStore: (repo: string) => join(root, 'snapshots', folderOf(repo)),
    mirror: (repo: string) => join(root, 'mirrors', folderOf(repo)),
  };
}

export function shortHash(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 16);
}

function folderOf(repo: string): string {
  const name = repoName(repo).replace(/[^\w-]/g, '_');
  return `${name.slice(0, 40)}-${shortHash(repoIdentity(repo))}.git`;
}
