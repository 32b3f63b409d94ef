import { dirname, join } from 'node:path';
import type { Run } from '../runs/run.ts';
import { DAMAGED, GitFailure } from './failure.ts';
import { readRefs } from './git.ts';
import { fetchArguments, pullSources } from './selection.ts';

export interface Mirror {
  path: string;
  /** Origin's branches and tags under their own names, and the selected pull request. */
  refs: Map<string, string>;
}

const EVERY_BRANCH_AND_TAG = ['refs/heads/', 'refs/tags/'].map((prefix) => ({ remote: prefix, local: prefix }));

/** Brings the repository's mirror up to date, and holds it still while `use` reads it. */
export function withMirror<T>(run: Run, use: (mirror: Mirror) => Promise<T>): Promise<T> {
  const path = run.place.mirror(run.request.repo);
  const work = async () => {
    const isWarm = (await run.machine.kindOf(soundMark(path))) !== undefined;
    const refs = await refresh(run, path, isWarm).catch((error: unknown) => {
      // A damaged cache is a cache miss, not a failed step.
      if (isWarm && isDamage(error)) return refresh(run, path, false);
      throw error;
    });
    return use({ path, refs });
  };
  return run.host.repositories(path, work, run.signal);
}

/** Has the next launch make the mirror anew, if this error shows damage in objects that came from it. */
export async function distrustMirror(run: Run, error: unknown): Promise<void> {
  if (!isDamage(error)) return;
  for (const { host, machine, place, request, signal } of new Set([run, run.onHost])) {
    const path = place.mirror(request.repo);
    // A copy that was sent is known by its packs alone.
    await host.repositories(path, () => machine.remove(place.link ? path : soundMark(path)), signal);
  }
}

async function refresh({ machine, git, request }: Run, path: string, isWarm: boolean): Promise<Mirror['refs']> {
  const { repo } = request;
  const mirror = git.bare(path);
  const pulls = pullSources(request);
  let isSound = isWarm;
  try {
    if (isWarm) await machine.remove(soundMark(path));
    else {
      await machine.remove(path);
      await machine.makeFolder(dirname(path));
      const flags = ['--bare', '--no-local', '--progress', '--template=', '--origin=slipway-mirror'];
      await git.outside.reach(repo, ['clone', ...flags, '--', repo, path]);
      isSound = true;
    }
    // The remote is asked every time, so a caller that it refuses gets nothing from the cache.
    const sources = [...(isWarm ? EVERY_BRANCH_AND_TAG : []), ...pulls];
    if (sources.length > 0) await mirror.reach(repo, fetchArguments(repo, sources), { failsOn: DAMAGED });
    return await readRefs(mirror, ['refs/heads', 'refs/tags', ...pulls.map(({ local }) => local)]);
  } catch (error) {
    isSound &&= !isDamage(error);
    throw error;
  } finally {
    if (isSound) await machine.write(soundMark(path), '');
  }
}

/** A file that is there only while nothing writes to the mirror. One that a crash interrupted lacks it. */
function soundMark(mirror: string): string {
  return join(mirror, 'slipway-sound');
}

function isDamage(error: unknown): boolean {
  return error instanceof GitFailure && error.isDamage;
}
