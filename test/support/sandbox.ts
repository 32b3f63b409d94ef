import { randomUUID } from 'node:crypto';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll } from '@jest/globals';
import type * as Execa from 'execa';
import type { Options } from 'execa';
import { endProcesses } from '../../system/end-processes.ts';
import { homeAt, type Environment } from '../../system/home.ts';
import { sampleRemote, writeFiles } from './git.ts';
import { importOnce } from './import-once.ts';
import { NODE_FLAGS } from './node-flags.js';

const { execa } = await importOnce<typeof Execa>('execa');

export const ROOT = join(import.meta.dirname, '../..');
export const CLI = join(ROOT, 'dist/cli/main.js');

export type Sandbox = ReturnType<typeof useSandbox>;

/** A folder, a HOME and a SLIPWAY_HOME for one group of tests. Afterwards, all that was started in it is ended. */
export function useSandbox(extra: Environment = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'slipway-')));
  // Named as a locale setting, so that even a pull request's processes carry it.
  const mark = randomUUID();
  const env: Environment = {
    PATH: process.env.PATH,
    HOME: join(root, 'user'),
    SLIPWAY_HOME: join(root, 'the home'),
    SLIPWAY_TEMPORAL_BIN: process.env.SLIPWAY_TEMPORAL_BIN,
    KUBECONFIG: process.env.TEST_ENGINES && process.env.KUBECONFIG,
    DOCKER_HOST: process.env.DOCKER_HOST,
    LC_SANDBOX: mark,
    ...extra,
  };
  writeFiles(root, { 'user/.gitconfig': '[user]\n\tname = Test User\n\temail = user@example.com\n' });
  const remotes = join(root, 'remotes');
  let count = 0;
  const path = (name = 'file') => join(root, `${++count}-${name}`);

  afterAll(async () => {
    await endProcesses({ marker: `LC_SANDBOX=${mark}` }, 0);
    rmSync(root, { recursive: true, force: true, maxRetries: 3 });
  });

  const spawnCli = (args: string[], options: Options = {}) =>
    execa(process.execPath, [...NODE_FLAGS, CLI, ...args], {
      cwd: root,
      reject: false,
      ...options,
      encoding: 'utf8',
      extendEnv: false,
      env: { ...env, ...options.env },
    });

  return {
    root,
    env,
    home: homeAt(env.SLIPWAY_HOME ?? ''),
    /** A path that nothing has used yet. */
    path,
    remotes,
    /** First on the PATH of a remote executor. */
    remoteBin: join(root, 'remote-bin'),
    remote: () => sampleRemote(join(remotes, `${++count}-origin.git`)),
    spawnCli,
    async cli(args: string[], options?: Options) {
      const { exitCode, stdout, stderr } = await spawnCli(args, options);
      return { exitCode, stdout: String(stdout), stderr: String(stderr) };
    },
    /** Runs a command with --json, and parses all of its standard output. */
    async json([command = '', ...args]: string[], options?: Options) {
      const { exitCode, stdout, stderr } = await spawnCli([command, '--json', ...args], options);
      return { exitCode, value: JSON.parse(String(stdout)), stderr: String(stderr) };
    },
  };
}
