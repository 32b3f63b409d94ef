// Checkpoints are kept apart from the snapshot store, which never deletes an object by itself. A few checkpoints in a row
// share a folder, so that each stores only what has changed, and an old folder is deleted as a whole.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Home } from '../../system/home.ts';
import type { LaunchRecord } from '../records/record.ts';
import { layeredRepositories } from './layered-store.ts';

const CHECKPOINTS_PER_FOLDER = 3;

/** The name of the folder that holds the checkpoint with this number. */
export function checkpointFolderName(number: number): string {
  return String(Math.floor(number / CHECKPOINTS_PER_FOLDER));
}

/** The names of the folders to keep while this checkpoint is the latest: its own, and the one before. */
export function checkpointFoldersToKeep(number: number): string[] {
  return [number, number - CHECKPOINTS_PER_FOLDER].map(checkpointFolderName);
}

/** The git directories on the host that hold the launch's checkpoints, with the latest checkpoint's first. */
export function checkpointRepositories(home: Home, { id, checkpoint }: LaunchRecord): string[] {
  return (checkpoint ? checkpointFoldersToKeep(checkpoint.number) : [])
    .flatMap((name) => Object.values(layeredRepositories(join(home.checkpoints(id), name))))
    .filter((path) => existsSync(path));
}
