import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';

/** The released commits. The upgrade test runs once for each. */
export const RELEASES = [{ version: '0.1.0', commit: '6e8ae4daf4bcbf40ad1684e77e27761553c6f42f' }];

/** The folder of the current build. Like a release's folder, it holds `package.json` and `dist/`. */
export const CURRENT = join(import.meta.dirname, '../..');

const CACHE = join(CURRENT, 'node_modules/.cache/slipway-releases');

/**
 * Builds a commit of this repository with the dependencies in that commit's own lock file, and returns its folder.
 * The build is cached by commit. Only the first call needs the npm registry.
 */
export async function buildRelease(commit: string): Promise<string> {
  const folder = join(CACHE, commit);
  if (existsSync(folder)) return folder;
  await requireCommit(commit);

  // Built under a temporary name, so that an interrupted build is never mistaken for a finished one.
  mkdirSync(CACHE, { recursive: true });
  const staging = mkdtempSync(`${folder}-building-`);
  try {
    await execa({ cwd: CURRENT, buffer: { stdout: false } })`git archive ${commit}`.pipe({ cwd: staging })`tar -x`;
    await execa({ cwd: staging })`npm ci --include=dev --ignore-scripts --prefer-offline --no-audit --no-fund`;
    await execa({ cwd: staging })`npm run build`;
    // Another test run may have finished the same build in the meantime.
    if (!existsSync(folder)) renameSync(staging, folder);
  } finally {
    rmSync(staging, { recursive: true, force: true });
  }
  return folder;
}

/** The entry point of a build's command line. */
export function cliOf(build: string): string {
  return join(build, 'dist/cli/main.js');
}

async function requireCommit(commit: string): Promise<void> {
  const { failed, stderr } = await execa({ cwd: CURRENT, reject: false })`git cat-file -e ${`${commit}^{commit}`}`;
  if (!failed) return;
  throw new Error(
    `The upgrade test builds the released commit ${commit}, which is not in this repository's history. ` +
      `In a shallow clone, run \`git fetch --unshallow\` first.\n${stderr}`,
  );
}
