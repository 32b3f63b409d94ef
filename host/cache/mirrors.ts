import { dirname, join } from 'node:path';
import { allOf } from '../../system/promises.ts';
import { isHeldAsPullRequest } from '../records/record.ts';
import { gitFor } from '../context/open-run.ts';
import type { Run } from '../context/run-context.ts';
import { needsRemoteHead } from '../checkout/base.ts';
import { DAMAGED, GitFailure } from '../git/failure.ts';
import { readRefs, type CallOptions } from '../git/git.ts';
import { findHeadBranch, headSources } from './default-branch.ts';
import { fetchArguments, pullSources, refspecOf, type Source } from '../context/selection.ts';
import { readCuts } from '../git/shallow.ts';

/** A mirror, as one look at its remote left it. */
export interface Mirror {
  path: string;
  /** The remote's branches and tags under their own names, and the selected pull request. */
  refs: Map<string, string>;
  cuts: string[];
  /** The branch of the remote's HEAD, where that was asked for. */
  headBranch?: string;
  generation: number;
  /** Whether it was there before this look. */
  wasWarm: boolean;
}

/** A remote, and what is wanted of it beside its branches and tags. */
export interface Upstream {
  url: string;
  /** How a failure speaks of it. */
  name: string;
  pulls: Source[];
  needsHead: boolean;
  options?: CallOptions;
}

const EVERY_BRANCH_AND_TAG = ['refs/heads/', 'refs/tags/'].map((prefix) => ({ remote: prefix, local: prefix }));

/** How long a look that was taken ahead of its step is still news. */
const AHEAD_MS = 2000;

function originOf(run: Run): Upstream {
  const { repo } = run.request;
  return { url: repo, name: repo, pulls: pullSources(run.request), needsHead: needsRemoteHead(run) };
}

/** Asks origin now, while Temporal is still handing out the step that needs the answer. */
export async function lookAhead(run: Run): Promise<void> {
  const { looksAhead } = run.host;
  const mirror = look(run, originOf(run));
  looksAhead.set(run.runId, mirror);
  await Promise.allSettled([mirror]);
  setTimeout(() => looksAhead.delete(run.runId), AHEAD_MS).unref();
}

/** Brings a remote's mirror up to date, and keeps its files in place while `use` reads them. Default: origin's. */
export async function withMirror<T>(run: Run, use: (mirror: Mirror) => Promise<T>, other?: Upstream): Promise<T> {
  const { cache, looksAhead, metrics } = run.host;
  const upstream = other ?? originOf(run);
  const path = run.place.mirror(upstream.url);
  const leave = cache.waitFor(path, run.onProgress);
  try {
    for (;;) {
      const ahead = other ? undefined : looksAhead.get(run.runId);
      if (ahead) looksAhead.delete(run.runId);
      const mirror = await (ahead ?? look(run, upstream));
      const read = async () => mirror.generation === cache.generationOf(path) && { value: await use(mirror) };
      const used = await cache.read(path, read, run.signal);
      if (!used) continue;
      metrics.lookedUp(other ? 'submodule' : 'mirror', mirror.wasWarm);
      return used.value;
    }
  } finally {
    leave();
    if (!run.place.link) cache.events.emit('used', path);
  }
}

/** The remote is asked every time, with the caller's own credential. So a caller that it refuses gets nothing. */
async function look(run: Run, want: Upstream): Promise<Mirror> {
  const { host, request, own, signal } = run;
  const place = run.place.mirror(want.url);
  // A lease's rights follow from these, and the machine's own ways from the executor.
  const isReadOnly = isHeldAsPullRequest(run.record, request);
  const credential = [own.credentials, request.executor, request.repo, isReadOnly, want.url, want.options];
  // What a lease may read beside its repository follows from the launch's own base.
  const party = JSON.stringify([...credential, want.url !== request.repo && run.runId]);
  const work = (wants: Upstream[]) =>
    refresh(run, place, {
      ...want,
      pulls: wants.flatMap(({ pulls }) => pulls),
      needsHead: wants.some(({ needsHead }) => needsHead),
    });
  const mirror = await host.fetches({ place, party, want, signal, work });
  const isOwn = (ref: string) => !ref.startsWith('refs/slipway/') || want.pulls.some(({ local }) => local === ref);
  return { ...mirror, refs: new Map([...mirror.refs].filter(([ref]) => isOwn(ref))) };
}

async function refresh(run: Run, path: string, upstream: Upstream): Promise<Mirror> {
  const isWarm = (await run.machine.kindOf(soundMark(path))) !== undefined;
  const fetching = fetchInto(run, path, upstream, isWarm).catch((error: unknown) => {
    // A damaged cache is a cache miss, not a failed step.
    if (isWarm && isDamage(error)) return fetchInto(run, path, upstream, false);
    throw error;
  });
  const finding = upstream.needsHead ? findHeadBranch(run, path, fetching) : undefined;
  const [filled, headBranch] = await allOf([fetching, finding]);
  return { ...filled, path, headBranch, generation: run.host.cache.generationOf(path) };
}

async function fetchInto(run: Run, path: string, upstream: Upstream, wasWarm: boolean) {
  const { url, name, options } = upstream;
  const more = [...upstream.pulls, ...(upstream.needsHead ? headSources(url) : [])];
  const { machine, host } = run;
  const git = gitFor(run, (text) => {
    host.cache.tell(path, text);
  });
  const mirror = git.bare(path);
  let isSound = wasWarm;
  try {
    if (wasWarm) {
      await machine.remove(soundMark(path));
      const sources = [...EVERY_BRANCH_AND_TAG, ...more];
      await mirror.reach(name, fetchArguments(url, sources), { ...options, failsOn: DAMAGED });
    } else {
      await host.cache.discard(path, () => machine.remove(path));
      await machine.makeFolder(dirname(path));
      const flags = ['--bare', '--no-local', '--progress', '--template=', '--origin=slipway-mirror'];
      const also = [...new Set(more.map(refspecOf))].map((it) => `--config=remote.slipway-mirror.fetch=${it}`);
      await git.outside.reach(name, ['clone', ...flags, ...also, '--', url, path], options);
      isSound = true;
    }
    const patterns = ['refs/heads', 'refs/tags', ...more.map(({ local }) => local)];
    const [refs, cuts] = await allOf([readRefs(mirror, patterns), readCuts(machine, path)]);
    return { refs, cuts, wasWarm };
  } catch (error) {
    isSound &&= !isDamage(error);
    throw error;
  } finally {
    host.cache.tell(path, undefined);
    if (isSound) await machine.write(soundMark(path), '');
  }
}

/** Has the next launch make a mirror anew, if this error shows damage in objects that came from it. */
export async function distrustMirror(run: Run, error: unknown, url = run.request.repo): Promise<void> {
  if (!isDamage(error)) return;
  for (const { host, machine, place, signal } of new Set([run, run.onHost])) {
    const path = place.mirror(url);
    // A copy that was sent is known by its packs alone.
    const distrust = () =>
      place.link ? host.cache.discard(path, () => machine.remove(path)) : machine.remove(soundMark(path));
    await host.repositories(path, distrust, signal);
  }
}

/** A file that is there only while nothing writes to the mirror. One that a crash interrupted lacks it. */
export function soundMark(mirror: string): string {
  return join(mirror, 'slipway-sound');
}

function isDamage(error: unknown): boolean {
  return error instanceof GitFailure && error.isDamage;
}
