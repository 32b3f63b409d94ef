import { createHash } from 'node:crypto';
import { realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { SPARE_ID } from '../contract/id.ts';
import { repoIdentity, repoName } from '../contract/repo.ts';
import { launchName } from './launch-name.ts';

export type Environment = Record<string, string | undefined>;

export type Home = ReturnType<typeof homeAt>;

/** Finds Slipway's data folder: `SLIPWAY_HOME`, or else `slipway` in the user's state directory. */
export function findHome(env: Environment): Home {
  const state = process.platform === 'darwin' ? 'Library/Application Support' : '.local/state';
  return homeAt(resolve(env.SLIPWAY_HOME || join(env.XDG_STATE_HOME || join(homedir(), state), 'slipway')));
}

/** The paths of everything that Slipway stores under `root`. */
export function homeAt(root: string) {
  const launches = join(root, 'launches');
  const spares = join(root, 'spares');
  const launch = (id: string) => join(SPARE_ID.test(id) ? spares : launches, launchName(id));
  const cache = join(root, 'mirrors');
  return {
    root,
    config: join(root, 'config.yaml'),
    hostId: join(root, 'host-id'),
    gatewayToken: join(root, 'gateway-token'),
    workerState: join(root, 'worker.json'),
    fleet: join(root, 'fleet.json'),
    /** Exists while the host takes no new launches, after `hosts drain`. */
    retiring: join(root, 'draining'),
    /** Exists from when the host may have counted as gone, until it has checked that its launches are still its own. */
    absence: join(root, 'absence'),
    /** Holds the path of the folder that the host has used as its shared storage. */
    storageFolder: join(root, 'storage-folder'),
    /** One file for each removed launch that the shared storage still has. */
    pendingRemovals: join(root, 'pending-removals'),
    /** The workspaces that held unsaved work when another host took their launch over. */
    abandoned: join(root, 'abandoned'),
    workerLog: join(root, 'worker.log'),
    serverState: join(root, 'temporal', 'server.json'),
    serverLog: join(root, 'temporal', 'server.log'),
    serverDatabase: join(root, 'temporal', 'temporal.db'),
    knownHosts: join(root, 'known_hosts'),
    tools: join(root, 'tools'),
    sockets: join(root, 'sockets'),
    launches,
    /** What the runs of removed launches have used, as one file of JSON lines for each month. */
    removedUsage: join(root, 'usage'),
    /** Exists while an apply writes to the repository with this git directory. */
    applyJournal: (gitDir: string) => join(root, 'applies', `${shortHash(gitDir)}.json`),
    lock: (name: string) => join(root, 'locks', name),
    spares,
    launch,
    /** In the folder of a launch whose name is not its id: a file with that id. */
    idFile: (name: string) => join(launches, name, 'id'),
    record: (id: string) => join(launch(id), 'record.json'),
    /** The repository with the commits that were made in the launch's workspace. */
    history: (id: string) => join(launch(id), 'history.git'),
    earlierRuns: (id: string) => join(launch(id), 'earlier-runs'),
    /** The repositories with the checkpoints of the launch's running agent. */
    checkpoints: (id: string) => join(launch(id), 'checkpoints'),
    /** A copy of the agent's own files for each of its sessions. */
    conversations: (id: string) => join(launch(id), 'conversations'),
    /** Files that only take up space, so that some can be freed on a full disk. */
    reserve: join(root, 'reserve'),
    log: (id: string) => join(launch(id), 'log.jsonl'),
    workspaces: join(root, 'workspaces'),
    workspace: (id: string) => join(root, 'workspaces', launchName(id)),
    /** Has a folder of hard links to a mirror's packs for each workspace that shares its history. */
    sharedHistories: join(root, 'shared-history'),
    sandboxes: join(root, 'sandboxes'),
    /** What the launch proxy has counted and refused. */
    ledger: (id: string) => join(launch(id), 'ledger.jsonl'),
    snapshotStores: join(root, 'snapshots'),
    snapshotStore: (repo: string) => join(root, 'snapshots', repoFolderName(repo)),
    cache,
    mirror: (repo: string) => join(cache, repoFolderName(repo)),
    lfsCache: (repo: string) => join(cache, repoFolderName(repo).replace(/git$/, 'lfs')),
  };
}

export function shortHash(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 16);
}

function repoFolderName(repo: string): string {
  const name = repoName(repo).replace(/[^\w-]/g, '_');
  return `${name.slice(0, 40)}-${shortHash(repoIdentity(repo))}.git`;
}

/** A path in the home, with the home's own symbolic links resolved. A sandbox does not have those links. */
export function withRealRoot({ root }: Pick<Home, 'root'>, path: string): string {
  return path.replace(root, () => realpathSync(root));
}

/** The folder in `sharedHistories` of the launch or spare with this name. */
export function sharedHistoryOf(home: Pick<Home, 'root' | 'sharedHistories'>, name: string): string {
  return withRealRoot(home, join(home.sharedHistories, name));
}
