import { chmodSync, chownSync, existsSync, mkdirSync, renameSync } from 'node:fs';
import { statSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, isAbsolute, join } from 'node:path';
import type { SandboxProfile } from '../../contract/profile.ts';
import { makeFolderDurably, makeReadableFolder, syncFolder } from '../../system/files.ts';
import type { Environment } from '../../system/home.ts';
import type { Machine } from '../../system/machine.ts';
import { allowListed, filterEnvironment } from '../env/filter.ts';
import { sandboxCommand, START_FILE, START_SCRIPT } from './command.ts';
import { LINK_INSIDE, type SandboxFolders } from './folders.ts';
import { EXPOSED_FOLDER } from './exposed-file.ts';
import { killSandbox, spawnSandbox } from './process.ts';
import { findInstallations } from './programs.ts';
import { controlPipeOf, type MakePipes } from './shell.ts';
import { findBubblewrap } from './unavailable.ts';
import { isWorkerRoot, type User } from './user.ts';
import { viewArguments, type GENERATED_ETC, type ViewOptions } from './view.ts';

export interface StartOptions extends Pick<
  ViewOptions,
  'env' | 'slipwayHome' | 'agentctlPackages' | 'spareFiles' | 'sharedHistory'
> {
  profile: SandboxProfile;
  /** The commands of the agents that a launch can name. */
  agentCommands: string[][];
  makePipes: MakePipes;
  remove: Machine['remove'];
}

const USER_NAME = 'agent';
const SYSTEM_PATH = ['/usr/local/bin', '/usr/bin', '/bin'];

/** Creates the folder that outlives a sandbox's processes. Its owner is the sandbox's user from then on. */
export async function createFiles({ files, state }: SandboxFolders, user: User): Promise<void> {
  const unfinished = join(state, 'new');
  await Promise.all([makeFolderDurably(dirname(files)), makeFolderDurably(unfinished)]);
  if (isWorkerRoot()) chownSync(unfinished, user.uid, user.gid);
  renameSync(unfinished, files);
  await syncFolder(dirname(files));
}

/** Starts the sandbox for a `files` folder that exists. Whatever is left of an earlier start is ended first. */
export async function startSandbox(folders: SandboxFolders, options: StartOptions) {
  const { profile, env, agentCommands, makePipes, remove } = options;
  const bubblewrap = findBubblewrap(env);
  await killSandbox(folders);
  const user = statSync(folders.files);
  const programs = findInstallations(agentCommands, bubblewrap, env.PATH);

  // bubblewrap creates mount points in /tmp, and must not follow any link that the launch has left there.
  for (const folder of [folders.tmp, folders.shm]) {
    await remove(folder);
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    if (isWorkerRoot()) chownSync(folder, user.uid, user.gid);
  }
  for (const folder of [folders.link, options.sharedHistory]) makeReadableFolder(folder);
  for (const folder of [join(folders.link, 'bin'), join(folders.link, EXPOSED_FOLDER)]) {
    await remove(folder);
    makeReadableFolder(folder);
  }
  for (const [name, path] of Object.entries(programs.onPath)) symlinkSync(path, join(folders.link, 'bin', name));
  writeGeneratedFiles(folders, user);
  if (!existsSync(controlPipeOf(folders))) await makePipes([controlPipeOf(folders)]);

  const view = viewArguments({ ...options, folders, programs });
  const command = { bubblewrap, view, folders, user, limits: profile.limits, env: insideEnvironment(env) };
  return spawnSandbox(sandboxCommand(command), folders);
}

function writeGeneratedFiles({ link, files }: SandboxFolders, { uid, gid }: User): void {
  const contents: Record<(typeof GENERATED_ETC)[number], string> = {
    passwd: `${USER_NAME}:x:${uid}:${gid}::${join(files, 'home').replace(/[:\n]/g, '_')}:/bin/sh\n`,
    group: `${USER_NAME}:x:${gid}:\n`,
    hosts: '127.0.0.1 localhost sandbox\n::1 localhost\n',
  };
  for (const [name, text] of Object.entries({ ...contents, [START_FILE]: START_SCRIPT })) {
    writeFileSync(join(link, name), text);
    chmodSync(join(link, name), 0o644);
  }
}

/** The worker's PATH is kept, so that a folder on it works as soon as the profile lists it under `read`. */
function insideEnvironment(env: Environment): Environment {
  const workerPath = (env.PATH ?? '').split(delimiter).filter((folder) => isAbsolute(folder));
  return {
    ...filterEnvironment(allowListed(env), (name) => !/_proxy$|^(?:TMPDIR|SHELL)$/i.test(name)),
    PATH: [...new Set([`${LINK_INSIDE}/bin`, ...workerPath, ...SYSTEM_PATH])].join(delimiter),
    USER: USER_NAME,
    LOGNAME: USER_NAME,
    SHELL: existsSync('/bin/bash') ? '/bin/bash' : '/bin/sh',
  };
}
