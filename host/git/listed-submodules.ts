import { join, posix } from 'node:path';
import type { Run } from '../context/run-context.ts';
import { splitZ } from './git.ts';
import { branchSource } from '../context/selection.ts';

const DEEPEST = 20;

/**
 * The addresses of the submodules that the base lists, and that those list at the commits that the base has them at.
 * A pull request can change none of this. Only what has been fetched so far is read.
 */
export function listedSubmodules(run: Run): Promise<string[]> {
  const { record, own, request, workspace } = run;
  const base = record.checkout?.base.commit ?? branchSource(own.base ?? '').local;
  return listAt(run, workspace, base, record.origin ?? request.repo, 0);
}

async function listAt(run: Run, folder: string, commit: string, origin: string, depth: number): Promise<string[]> {
  const repository = run.git.checkout(folder);
  const listing =
    depth < DEEPEST ? await repository.ask(['config', '-z', '--list', '--blob', `${commit}:.gitmodules`]) : '';
  const settings = new Map(splitZ(listing ?? '').map((entry) => entry.split('\n') as [string, string | undefined]));
  const urls = [];
  for (const [key, given] of settings) {
    const path = key.endsWith('.url') ? settings.get(key.replace(/url$/, 'path')) : undefined;
    if (given === undefined || path === undefined) continue;
    const url = /^\.\.?\//.test(given) ? relativeTo(origin, given) : given;
    const pinned = await repository.ask(['rev-parse', '--verify', '--quiet', `${commit}:${path}`]);
    urls.push(url, ...(pinned === undefined ? [] : await listAt(run, join(folder, path), pinned, url, depth + 1)));
  }
  return urls;
}

function relativeTo(origin: string, relative: string): string {
  const [, root = '', path = ''] = /^(\w+:\/\/[^/]*|[^/]*:|)(.*)$/s.exec(origin) ?? [];
  return root + posix.join(path, relative);
}
