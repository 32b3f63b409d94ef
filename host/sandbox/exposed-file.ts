import { randomUUID } from 'node:crypto';
import { constants } from 'node:fs';
import { link, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { LINK_INSIDE, type SandboxFolders } from './folders.ts';

/** In the `link` folder. */
export const EXPOSED_FOLDER = 'exposed';

/**
 * Shows one file of the host to a running sandbox, read-only, while `use` runs. Copying it from there is several times
 * faster than sending it. Returns false if the file is on another file system, or is closed to other users.
 */
export async function withExposedFile(
  folders: Pick<SandboxFolders, 'link'>,
  path: string,
  use: (pathInside: string) => Promise<void>,
): Promise<boolean> {
  const name = join(EXPOSED_FOLDER, randomUUID());
  if (((await stat(path)).mode & constants.S_IROTH) === 0) return false;
  try {
    await link(path, join(folders.link, name));
  } catch {
    return false;
  }
  await use(join(LINK_INSIDE, name)).finally(() => rm(join(folders.link, name), { force: true }));
  return true;
}
