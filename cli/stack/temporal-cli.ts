import { readdir, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { execa } from 'execa';
import { LaunchFailure, messageOf } from '../../contract/failure.ts';
import { lastLines } from '../../contract/text.ts';
import { makeFolder } from '../../system/files.ts';
import { findPrograms } from '../../system/find-program.ts';
import type { Environment, Home } from '../../system/home.ts';

const INSTALL_HINT =
  'Install the Temporal CLI (https://docs.temporal.io/cli) on PATH, or set SLIPWAY_TEMPORAL_BIN to its path. To use your own server instead, set TEMPORAL_ADDRESS.';
const INSTALL_TIMEOUT_MS = 300_000;

/** Finds the Temporal CLI: the one in `SLIPWAY_TEMPORAL_BIN` if that is set, or else on PATH or in Slipway's cache. */
export function findTemporalCli(home: Home, env: Environment): string | undefined {
  const configured = env.SLIPWAY_TEMPORAL_BIN;
  if (!configured) return findProgram('temporal', env) ?? findProgram(cachedCliPath(home));
  const found = findProgram(configured, env);
  if (found !== undefined) return found;
  throw new LaunchFailure('TEMPORAL_UNAVAILABLE', `SLIPWAY_TEMPORAL_BIN is ${configured}, which is not a program.`, {
    hint: INSTALL_HINT,
  });
}

/**
 * Finds the Temporal CLI, or installs it into Slipway's cache. It is installed from conda-forge if micromamba is on
 * PATH, or else downloaded by Temporal's SDK.
 */
export async function ensureTemporalCli(
  home: Home,
  env: Environment,
  notify: (notice: string) => void,
): Promise<string> {
  const found = findTemporalCli(home, env);
  if (found !== undefined) return found;

  notify(`Installing the Temporal CLI into ${home.tools}.`);
  const staging = join(home.tools, `installing-${process.pid}`);
  const micromamba = findProgram('micromamba', env);
  try {
    await makeFolder(staging);
    await rename(
      await (micromamba ? installFromCondaForge(micromamba, staging, env) : downloadWithSdk(staging)),
      cachedCliPath(home),
    );
    return cachedCliPath(home);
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

async function installFromCondaForge(micromamba: string, folder: string, env: Environment): Promise<string> {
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
    timeout: INSTALL_TIMEOUT_MS,
  });
  return join(prefix, 'bin', 'temporal');
}

/** Temporal's SDK downloads the CLI only when it starts a test server, so this starts a server and stops it again. */
async function downloadWithSdk(folder: string): Promise<string> {
  const { TestWorkflowEnvironment } = await import('@temporalio/testing');
  const server = { ip: '127.0.0.1', executable: { type: 'cached-download', downloadDir: folder } } as const;
  await (await TestWorkflowEnvironment.createLocal({ server })).teardown();
  const [program] = (await readdir(folder)).flatMap((name) => findPrograms(join(folder, name)));
  if (program === undefined) throw new Error('The download contained no executable.');
  return program;
}

function cachedCliPath(home: Home): string {
  return join(home.tools, 'temporal');
}

function findProgram(name: string, env: Environment = {}): string | undefined {
  return findPrograms(name, env.PATH, process.cwd())[0];
}
