import { createHash } from 'node:crypto';
import { lstatSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from '@jest/globals';
import { git } from './git.ts';
import { sh, type Draft, type Site } from './site.ts';

/** A user's clone of a remote, with these settings added to its own configuration. */
export function cloneWith(remote: { path: string }, path: string, settings: Record<string, string> = {}): string {
  git('/', 'clone', '--quiet', '--no-local', remote.path, path);
  for (const [key, value] of Object.entries(settings)) git(path, 'config', key, value);
  return path;
}

/** A launch whose agent has run this script, and succeeded. */
export async function launchThatRan(site: Pick<Site, 'start'>, draft: Draft, script = 'echo new >new.txt') {
  const launch = await site.start({ agent: sh(script), ...draft });
  expect((await launch.result()).failure).toBeUndefined();
  return launch;
}

/** Each file, link and folder of a checkout, with its mode and a digest of its content. */
export function filesOf(checkout: string, folder = ''): Record<string, string> {
  const files: Record<string, string> = {};
  for (const name of readdirSync(join(checkout, folder))) {
    if (name === '.git' || name === '.slipway') continue;
    const [path, file] = [join(folder, name), join(checkout, folder, name)];
    const stats = lstatSync(file);
    if (stats.isDirectory()) Object.assign(files, { [path]: 'folder' }, filesOf(checkout, path));
    else if (stats.isSymbolicLink()) files[path] = `link to ${readlinkSync(file)}`;
    else files[path] = `${stats.mode.toString(8)} ${createHash('sha1').update(readFileSync(file)).digest('hex')}`;
  }
  return files;
}
