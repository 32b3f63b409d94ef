import { dirname } from 'node:path';
import { settleAll } from '../../system/promises.ts';
import { isCorruption } from '../git/failure.ts';
import type { GitTools } from '../git/git.ts';
import { refspecOf, type RefMapping } from '../git/refspecs.ts';
import { readRefs } from '../git/repository.ts';
import { readShallowCommits } from '../git/shallow.ts';
import { findDefaultBranch, headMappings } from './default-branch.ts';
import { fetchAllRefs, fetchRefs, type FetchSource } from './fetch-refs.ts';
import { validMarkerOf, type Mirror, type MirrorClient, type Upstream } from './mirror.ts';
import type { CacheUsage } from './usage.ts';

/** Fetches into a mirror, or clones it where no valid one exists. The caller holds the mirror's lock. */
export async function updateMirror(usage: CacheUsage, client: MirrorClient, upstream: Upstream): Promise<Mirror> {
  const path = client.mirrorPath(upstream.url);
  const fetchedAt = Date.now();
  const isCached = (await client.machine.kindOf(validMarkerOf(path))) !== undefined;
  const fetching = fetchOrClone(usage, client, upstream, isCached).catch((error: unknown) => {
    // A corrupt mirror is a cache miss, not a failed step.
    if (isCached && isCorruption(error)) return fetchOrClone(usage, client, upstream, false);
    throw error;
  });
  const [fetched, defaultBranch] = await settleAll([
    fetching,
    upstream.needsDefaultBranch ? findDefaultBranch(client, upstream.url, path, fetching) : undefined,
  ]);
  return { ...fetched, path, fetchedAt, defaultBranch, generation: usage.generationOf(path) };
}

async function fetchOrClone(usage: CacheUsage, client: MirrorClient, upstream: Upstream, wasCached: boolean) {
  const { url, ownRemote } = upstream;
  const { machine } = client;
  const path = client.mirrorPath(url);
  const extraRefs = [...upstream.pullRefs, ...(upstream.needsDefaultBranch ? headMappings(url) : [])];
  const onProgress = (text: string) => {
    usage.setProgress(path, text);
  };
  const tools = { machine, git: client.git.with({ onProgress }) };
  let isValid = wasCached;
  try {
    // A partial clone cannot serve the files that it has never fetched. So those come from its own remote first.
    const filesSource = ownRemote?.isPartial ? await ownRemote.open() : undefined;
    if (wasCached) await machine.remove(validMarkerOf(path));
    else {
      await usage.discard(path, () => machine.remove(path), client);
      await clone(tools, path, filesSource ?? upstream, filesSource ? [] : extraRefs);
      isValid = true;
    }
    if (filesSource) await fetchRefs(tools, path, filesSource, [ofOwnRemote('refs/heads/'), ofOwnRemote('refs/tags/')]);
    if (wasCached || filesSource) await fetchAllRefs(tools, path, upstream, extraRefs);

    const patterns = ['refs/heads', 'refs/tags', ...extraRefs.map(({ local }) => local)];
    const refs = await readRefs(tools.git.bare(path), patterns);
    if (ownRemote) await addMissingRefs(tools, path, ownRemote, refs);
    return { refs, shallowCommits: await readShallowCommits(machine, path), wasCached };
  } catch (error) {
    isValid &&= !isCorruption(error);
    throw error;
  } finally {
    usage.setProgress(path, undefined);
    if (isValid) await machine.write(validMarkerOf(path), '');
  }
}

async function clone({ git, machine }: GitTools, path: string, source: FetchSource, extraRefs: RefMapping[]) {
  await machine.makeFolder(dirname(path));
  const flags = ['--bare', '--no-local', '--progress', '--template=', '--origin=slipway-mirror'];
  const refspecs = [...new Set(extraRefs.map(refspecOf))].map((it) => `--config=remote.slipway-mirror.fetch=${it}`);
  await git.standalone.runRemote(source.name, ['clone', ...flags, ...refspecs, '--', source.url, path], source.options);
}

/** Adds to `refs` what a launch needs and a checkout lacks, if the checkout's own remote has it. */
async function addMissingRefs(
  tools: GitTools,
  path: string,
  { wanted, open }: NonNullable<Upstream['ownRemote']>,
  refs: Map<string, string>,
): Promise<void> {
  const missing = wanted.filter((choices) => !choices.some(({ local }) => refs.has(local))).flat();
  if (missing.length === 0) return;
  const mappings = missing.map(({ remote }) => ofOwnRemote(remote));
  await fetchRefs(tools, path, await open(), mappings);
  const names = mappings.map(({ local }) => local);
  const fetched = await readRefs(tools.git.bare(path), names);
  for (const { remote, local } of missing) {
    const object = fetched.get(ofOwnRemote(remote).local);
    if (object !== undefined) refs.set(local, object);
  }
}

/** Where the mirror of a checkout keeps a ref of that checkout's own remote. */
function ofOwnRemote(remote: string): RefMapping {
  return { remote, local: remote.replace('refs/', 'refs/slipway/own-remote/') };
}
