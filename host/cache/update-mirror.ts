import { dirname } from 'node:path';
import { settleAll } from '../../system/promises.ts';
import { CORRUPTION, isCorruption } from '../git/failure.ts';
import { readRefs } from '../git/git.ts';
import { fetchArguments, refspecOf } from '../git/refspecs.ts';
import { readShallowCommits } from '../git/shallow.ts';
import { findDefaultBranch, headMappings } from './default-branch.ts';
import { validMarkerOf, type Mirror, type MirrorClient, type Upstream } from './mirror.ts';
import type { CacheUsage } from './usage.ts';

const ALL_BRANCHES_AND_TAGS = ['refs/heads/', 'refs/tags/'].map((prefix) => ({ remote: prefix, local: prefix }));

/** Fetches into a mirror, or clones it where no valid one exists. The caller holds the mirror's lock. */
export async function updateMirror(usage: CacheUsage, client: MirrorClient, upstream: Upstream): Promise<Mirror> {
  const { machine, createGit, onProgress } = client;
  const path = client.mirrorPath(upstream.url);
  const isCached = (await machine.kindOf(validMarkerOf(path))) !== undefined;
  const fetching = fetchOrClone(usage, client, upstream, isCached).catch((error: unknown) => {
    // A corrupt mirror is a cache miss, not a failed step.
    if (isCached && isCorruption(error)) return fetchOrClone(usage, client, upstream, false);
    throw error;
  });
  const [fetched, defaultBranch] = await settleAll([
    fetching,
    upstream.needsDefaultBranch
      ? findDefaultBranch({ machine, git: createGit(onProgress) }, upstream.url, path, fetching)
      : undefined,
  ]);
  return { ...fetched, path, defaultBranch, generation: usage.generationOf(path) };
}

async function fetchOrClone(usage: CacheUsage, client: MirrorClient, upstream: Upstream, wasCached: boolean) {
  const { url, name, options } = upstream;
  const { machine } = client;
  const path = client.mirrorPath(url);
  const extraRefs = [...upstream.pullRefs, ...(upstream.needsDefaultBranch ? headMappings(url) : [])];
  const git = client.createGit((text) => {
    usage.setProgress(path, text);
  });
  const mirror = git.bare(path);
  let isValid = wasCached;
  try {
    if (wasCached) {
      await machine.remove(validMarkerOf(path));
      const args = fetchArguments(url, [...ALL_BRANCHES_AND_TAGS, ...extraRefs]);
      await mirror.runRemote(name, args, { ...options, failsOn: CORRUPTION });
    } else {
      await usage.discard(path, () => machine.remove(path));
      await machine.makeFolder(dirname(path));
      const flags = ['--bare', '--no-local', '--progress', '--template=', '--origin=slipway-mirror'];
      const refspecs = [...new Set(extraRefs.map(refspecOf))].map((it) => `--config=remote.slipway-mirror.fetch=${it}`);
      await git.standalone.runRemote(name, ['clone', ...flags, ...refspecs, '--', url, path], options);
      isValid = true;
    }
    const patterns = ['refs/heads', 'refs/tags', ...extraRefs.map(({ local }) => local)];
    const [refs, shallowCommits] = await settleAll([readRefs(mirror, patterns), readShallowCommits(machine, path)]);
    return { refs, shallowCommits, wasCached };
  } catch (error) {
    isValid &&= !isCorruption(error);
    throw error;
  } finally {
    usage.setProgress(path, undefined);
    if (isValid) await machine.write(validMarkerOf(path), '');
  }
}
