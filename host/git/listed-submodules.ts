import { join, posix } from 'node:path';
import type { Git } from './git.ts';
import { splitZ } from './paths.ts';

export const MAX_SUBMODULE_DEPTH = 20;

interface Superproject {
  folder: string;
  commit: string;
  /** The address that its relative submodule URLs start from. */
  origin: string;
}

/**
 * The URLs of the submodules that a commit lists in .gitmodules, and recursively those that each submodule lists at its
 * pinned commit. It reads only what has been fetched so far.
 */
export async function listSubmoduleUrls(git: Git, superproject: Superproject, depth = 0): Promise<string[]> {
  if (depth >= MAX_SUBMODULE_DEPTH) return [];
  const { folder, commit, origin } = superproject;
  const repository = git.workTree(folder);
  const listing = await repository.runIgnoringFailure(['config', '-z', '--list', '--blob', `${commit}:.gitmodules`]);
  const urls = [];
  for (const { path, url } of parseSubmodules(listing ?? '', origin)) {
    urls.push(url);
    const pinned = await repository.runIgnoringFailure(['rev-parse', '--verify', '--quiet', `${commit}:${path}`]);
    if (pinned === undefined) continue;
    urls.push(
      ...(await listSubmoduleUrls(git, { folder: join(folder, path), commit: pinned, origin: url }, depth + 1)),
    );
  }
  return urls;
}

/** Reads the output of `git config -z --list` for a .gitmodules file. Relative URLs start from `origin`. */
export function parseSubmodules(listing: string, origin: string): { path: string; url: string }[] {
  const settings = new Map(splitZ(listing).map((entry) => entry.split('\n') as [string, string | undefined]));
  return [...settings].flatMap(([key, url]) => {
    const path = key.endsWith('.url') ? settings.get(key.replace(/url$/, 'path')) : undefined;
    if (url === undefined || path === undefined) return [];
    return [{ path, url: /^\.\.?\//.test(url) ? resolveRelativeUrl(origin, url) : url }];
  });
}

function resolveRelativeUrl(origin: string, relative: string): string {
  const [, root = '', path = ''] = /^(\w+:\/\/[^/]*|[^/]*:|)(.*)$/s.exec(origin) ?? [];
  return root + posix.join(path, relative);
}
