import { access, constants, readdir, rename, rm } from 'node:fs/promises';
import { delimiter, join, resolve } from 'node:path';
import { execa } from 'execa';
import { LaunchFailure, messageOf } from '../../contract/failure.ts';
import { lastLines } from '../../contract/text.ts';
import { makeFolder } from '../../system/files.ts';
import type { Environment, Home } from '../../system/home.ts';

const INSTALL_HINT =
  'Install the Temporal CLI (https://docs.temporal.io/cli) on PATH or name it in SLIPWAY_TEMPORAL_BIN, or set TEMPORAL_ADDRESS to a server of your own.';
const INSTALL_MS = 300_000;

/** The Temporal CLI that is named, on PATH or in Slipway's cache. */
export async function findTemporalCli(home: Home, env: Environment): Promise<string | undefined> {
  const named = env.SLIPWAY_TEMPORAL_BIN;
  if (!named) return firstProgram([...onPath(env, 'temporal'), cached(home)]);
  const found = await firstProgram(named.includes('/') ? [resolve(named)] : onPath(env, named));
  if (found !== undefined) return found;
  throw new LaunchFailure('TEMPORAL_UNAVAILABLE', `SLIPWAY_TEMPORAL_BIN is ${named}, which is not a program.`, {
    hint: INSTALL_HINT,
  });
}

/** Finds the CLI, or installs it into Slipway's cache: from conda-forge where micromamba is at hand, else from its makers. */
export async function ensureTemporalCli(
  home: Home,
  env: Environment,
  notify: (notice: string) => void,
): Promise<string> {
  const found = await findTemporalCli(home, env);
  if (found !== undefined) return found;

  notify(`Installing the Temporal CLI into ${home.tools}.`);
  const staging = join(home.tools, `installing-${process.pid}`);
  const micromamba = await firstProgram(onPath(env, 'micromamba'));
  try {
    await makeFolder(staging);
    await rename(await (micromamba ? fromCondaForge(micromamba, staging, env) : fromMakers(staging)), cached(home));
    return cached(home);
  } catch (error) {
    const output = lastLines(messageOf(error));
    throw new LaunchFailure('TEMPORAL_UNAVAILABLE', 'The Temporal CLI is not installed, and could not be downloaded.', {
      hint: INSTALL_HINT,
      output,
    });
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

async function fromCondaForge(micromamba: string, folder: string, env: Environment): Promise<string> {
  const prefix = join(folder, 'conda');
  const flags = [
    '--yes',
    '--quiet',
    '--always-copy',
    '--override-channels',
    '--channel',
    'conda-forge',
    '--prefix',
    prefix,
  ];
  await execa(micromamba, ['create', ...flags, 'temporalio-cli'], {
    env,
    extendEnv: false,
    stdin: 'ignore',
    timeout: INSTALL_MS,
  });
  return join(prefix, 'bin', 'temporal');
}

/** The SDK downloads the CLI only to start a server with it, so one is started and ended again. */
async function fromMakers(folder: string): Promise<string> {
  const { TestWorkflowEnvironment } = await import('@temporalio/testing');
  const server = { ip: '127.0.0.1', executable: { type: 'cached-download', downloadDir: folder } } as const;
  await (await TestWorkflowEnvironment.createLocal({ server })).teardown();
  const program = await firstProgram((await readdir(folder)).map((name) => join(folder, name)));
  if (program === undefined) throw new Error('The download left no program.');
  return program;
}

function cached(home: Home): string {
  return join(home.tools, 'temporal');
}

function onPath(env: Environment, name: string): string[] {
  return (env.PATH ?? '')
    .split(delimiter)
    .filter(Boolean)
    .map((folder) => resolve(folder, name));
}

async function firstProgram(paths: string[]): Promise<string | undefined> {
  const isProgram = (path: string) =>
    access(path, constants.X_OK).then(
      () => true,
      () => false,
    );
  for (const path of paths) if (await isProgram(path)) return path;
  return undefined;
}
