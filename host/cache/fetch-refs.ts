import { join } from 'node:path';
import { foldCase } from '../git/case-collisions.ts';
import { CORRUPTION } from '../git/failure.ts';
import type { CallOptions, GitTools } from '../git/git.ts';
import { FETCH, fetchArguments, type RefMapping } from '../git/refspecs.ts';

/** A remote that a mirror fetches from. */
export interface FetchSource {
  url: string;
  /** What failure messages call it. */
  name: string;
  options?: CallOptions;
}

const ALL_BRANCHES_AND_TAGS = ['refs/heads/', 'refs/tags/'].map((prefix) => ({ remote: prefix, local: prefix }));

/** Makes the mirror's refs under these mappings equal to the remote's. */
export async function fetchRefs({ git }: GitTools, path: string, source: FetchSource, mappings: RefMapping[]) {
  const { url, name, options } = source;
  await git.bare(path).runRemote(name, fetchArguments(url, mappings), { ...options, failsOn: CORRUPTION });
}

/** Makes the mirror's branches and tags, and its refs under `extraRefs`, equal to the remote's. */
export async function fetchAllRefs(tools: GitTools, path: string, source: FetchSource, extraRefs: RefMapping[]) {
  const { git, machine } = tools;
  const { url, name, options } = source;
  const fetch = () => fetchRefs(tools, path, source, [...ALL_BRANCHES_AND_TAGS, ...extraRefs]);
  const ignoresCase = (await machine.kindOf(join(path, 'CONFIG'))) !== undefined;
  if (!ignoresCase) return fetch();

  // On such a disk, the branches `Fix` and `fix` share one file. Git then fails, or silently gives one the other's
  // commit. Only the remote's own list shows whether it has such names.
  const mirror = git.bare(path);
  const listing = mirror.runRemote(name, ['ls-remote', '--heads', '--tags', '--refs', '--', url], options);
  const fetching = fetch();
  await Promise.allSettled([fetching, listing]);
  const refs = [...(await listing).matchAll(/^(\w+)\t(.+)$/gm)].map(([, object = '', ref = '']) => ({ object, ref }));
  if (!differOnlyInCase(refs.map(({ ref }) => ref))) return fetching;

  // The objects are fetched by id, and the refs go into the one file that git keeps packed refs in.
  await machine.remove(join(path, 'refs'));
  await machine.makeFolder(join(path, 'refs'));
  const input = refs.map(({ object }) => `${object}\n`).join('');
  await mirror.runRemote(name, [...FETCH, '--update-shallow', '--stdin', '--', url], { ...options, input });
  await machine.write(join(path, 'packed-refs'), refs.map(({ object, ref }) => `${object} ${ref}\n`).join(''));
  if (extraRefs.length > 0) await fetchRefs(tools, path, source, extraRefs);
}

/** Whether two of these refs, or two of the folders that they are in, differ only in case. */
function differOnlyInCase(refs: string[]): boolean {
  const paths = new Set(refs.flatMap((ref) => [...ref.matchAll(/\/|$/g)].map(({ index }) => ref.slice(0, index))));
  return new Set([...paths].map(foldCase)).size < paths.size;
}
