import { join } from 'node:path';
import type { Machine } from '../../system/machine.ts';
import type { Waiter } from '../../system/waits.ts';
import type { Git } from '../git/git.ts';
import type { RefMapping } from '../git/refspecs.ts';
import type { FetchSource } from './fetch-refs.ts';

/** A bare copy of a remote, and its refs after one fetch. */
export interface Mirror {
  path: string;
  /** The remote's branches and tags under their own names, and the pull request refs that were asked for. */
  refs: Map<string, string>;
  shallowCommits: string[];
  /** When the fetch began. */
  fetchedAt: number;
  /** The branch that the remote's HEAD is on, if that was asked for. */
  defaultBranch?: string;
  /** See `CacheUsage.generationOf`. */
  generation: number;
  /** Whether a valid mirror existed before this fetch. */
  wasCached: boolean;
}

/** A remote to mirror, and what to fetch from it beside its branches and tags. */
export interface Upstream extends FetchSource {
  kind: 'mirror' | 'submodule';
  pullRefs: RefMapping[];
  needsDefaultBranch: boolean;
  /** Identifies the credential of the fetch. Only callers with the same key share a fetch. */
  credentialKey: string;
  /** Present if the remote is a checkout that has a remote of its own. */
  ownRemote?: {
    open: () => Promise<FetchSource>;
    /** Whether the checkout is a partial clone. */
    isPartial: boolean;
    /** The refs to fetch from there if the checkout lacks them. Of each inner list, one ref is enough. */
    wanted: RefMapping[][];
  };
}

/** A launch that uses a mirror, and the machine that the mirror is on. */
export interface MirrorClient extends Waiter {
  machine: Machine;
  /** Only the mirrors on the worker's host are repacked and evicted. */
  isOnWorkerHost: boolean;
  mirrorPath: (url: string) => string;
  /** Git with the launch's credentials. */
  git: Git;
  signal: AbortSignal;
  onProgress: (text: string) => void;
}

/** A file that exists only while nothing writes to the mirror. A mirror whose update was interrupted lacks it. */
export function validMarkerOf(mirror: string): string {
  return join(mirror, 'slipway-sound');
}
