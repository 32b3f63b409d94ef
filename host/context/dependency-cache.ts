import type { LfsRequest } from '../cache/lfs.ts';
import type { MirrorClient, Upstream } from '../cache/mirror.ts';
import type { MirrorCache, UseMirror } from '../cache/mirrors.ts';
import type { RunState } from '../records/run-state.ts';
import { credentialKeyOf } from './origin.ts';

/** One run's access to the host's cache of submodules and LFS objects. */
export interface DependencyCache {
  withSubmoduleMirror: <T>(remote: Pick<Upstream, 'url' | 'name' | 'options'>, use: UseMirror<T>) => Promise<T>;
  invalidateSubmodule: (url: string) => Promise<void>;
  withLfsObjects: (request: Omit<LfsRequest, 'signal'>) => Promise<void>;
}

export function dependencyCache(mirrors: MirrorCache, client: MirrorClient, state: RunState): DependencyCache {
  return {
    withSubmoduleMirror(remote, use) {
      const credentialKey = credentialKeyOf(state, remote.url, remote.options);
      const upstream: Upstream = {
        ...remote,
        kind: 'submodule',
        pullRefs: [],
        needsDefaultBranch: false,
        credentialKey,
      };
      return mirrors.withMirror(client, upstream, use);
    },
    invalidateSubmodule: (url) => mirrors.invalidate(client, url),
    withLfsObjects: (request) => mirrors.withLfsObjects({ ...request, signal: client.signal }),
  };
}
