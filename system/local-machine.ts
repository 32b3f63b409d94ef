import { constants } from 'node:fs';
import * as fs from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { errorCode, ifPresent, makeFolder, readText } from './files.ts';
import { findPrograms } from './find-program.ts';
import type { Environment } from './home.ts';
import type { Machine } from './machine.ts';
import { connectToAgentctl, type Installation } from './connect-agentctl.ts';
import { runCommand } from './run-command.ts';
import { download, upload } from './transfer.ts';

/** The machine that this process runs on. `run` starts all of its commands, and agentctl. */
export function localMachine(env: Environment, installation: Installation = {}, run = runCommand): Machine {
  return {
    env: () => Promise.resolve(env),
    run,
    async kindOf(path) {
      const stats = await ifPresent(fs.lstat(path));
      if (!stats) return undefined;
      if (stats.isSymbolicLink()) return 'link';
      if (stats.isDirectory()) return 'folder';
      return stats.isFile() ? 'file' : 'other';
    },
    async sizesOf(folder, names) {
      const prefix = Buffer.from(`${folder}/`);
      const sizes = [];
      for (const name of names)
        sizes.push((await ifPresent(fs.lstat(Buffer.concat([prefix, Buffer.from(name, 'latin1')]))))?.size ?? 0);
      return sizes;
    },
    list: (folder) => ifPresent(fs.readdir(folder)),
    read: readText,
    download,
    upload,
    realPath: (path) => ifPresent(fs.realpath(path)),
    findProgram: (name, path) => Promise.resolve(findPrograms(name, path)[0]),
    makeTemporaryFolder: () => fs.mkdtemp(join(tmpdir(), 'slipway-')),
    async write(path, text) {
      await makeFolder(dirname(path));
      await fs.writeFile(path, text);
    },
    async makeFolder(path) {
      await fs.mkdir(path, { recursive: true });
    },
    copy: (from, to) =>
      fs.cp(from, to, {
        recursive: true,
        preserveTimestamps: true,
        verbatimSymlinks: true,
        // Without EXCL, Node truncates the new file first. Ext4 then writes it out at once, and the next fsync waits for that.
        mode: constants.COPYFILE_FICLONE | constants.COPYFILE_EXCL,
      }),
    move: fs.rename,
    remove,
    connectToAgentctl: (folder, agentctlEnv) => connectToAgentctl({ run }, folder, agentctlEnv, installation),
  };
}

async function remove(path: string): Promise<void> {
  const options = { recursive: true, force: true };
  try {
    await fs.rm(path, options);
  } catch (error) {
    // Some tools, such as Go, make their folders read-only.
    if (errorCode(error) !== 'EACCES') throw error;
    await runCommand({ argv: ['chmod', '-R', 'u+rwX', path], env: { PATH: process.env.PATH } });
    await fs.rm(path, options);
  }
}
