import { join } from 'node:path';
import { settleAll } from '../../system/promises.ts';
import type { Mirror } from '../cache/mirror.ts';
import { withGitConfig, type ConfigEntry } from '../env/git-config.ts';
import type { CallOptions, Repository } from '../git/git.ts';
import { writeAlternates } from '../git/objects.ts';
import { configSection } from '../git/settings.ts';
import { replaceShallowCommits } from '../git/shallow.ts';
import type { Location } from '../machines/location.ts';
import type { RunState } from '../records/run-state.ts';
import type { Origin } from './origin.ts';
import { pullRefsOf } from './selection.ts';

/**
 * A repository on the workspace's machine that stands in for origin. It has origin's refs as this launch last fetched
 * them, and reads the objects of the shared mirror.
 */
export function originCopy(
  { machine, scratch }: Pick<Location, 'machine' | 'scratch'>,
  { request, companion }: Pick<RunState, 'request' | 'companion'>,
) {
  const { repo } = request;
  const gitDir = join(scratch, companion === undefined ? 'origin.git' : `origin-of-${companion}.git`);
  // `git clone` looks for a plain path on disk before it applies URL rewrites, so a path is cloned as a file:// URL.
  const cloneUrl = repo.startsWith('/') ? `file://${repo}` : repo;
  const urls = [...new Set([cloneUrl, repo])];
  const rewrites = urls.map((url): ConfigEntry => [`url.file://${encodeURI(gitDir)}.insteadOf`, url]);

  return {
    cloneUrl,
    urls,
    /** The settings that make git fetch from the copy in place of origin. */
    rewrites,
    /** `head` is the content of the mirror's HEAD file. */
    write(mirror: Mirror, head: string): Promise<unknown> {
      const originNames = new Map(pullRefsOf(request).map(({ local, remote }) => [local, remote]));
      const packedRefs = [...mirror.refs].map(([ref, object]) => `${object} ${originNames.get(ref) ?? ref}\n`);
      const [anyObject = ''] = mirror.refs.values();
      const config = [
        configSection('core', undefined, { repositoryFormatVersion: '1', bare: 'true' }),
        configSection('extensions', undefined, { objectFormat: anyObject.length === 64 ? 'sha256' : 'sha1' }),
        configSection('uploadpack', undefined, { allowFilter: 'true', allowAnySHA1InWant: 'true' }),
      ];
      return settleAll([
        machine.write(join(gitDir, 'HEAD'), head),
        machine.write(join(gitDir, 'config'), config.join('')),
        machine.write(join(gitDir, 'packed-refs'), packedRefs.join('')),
        machine.makeFolder(join(gitDir, 'refs')),
        writeAlternates(machine, gitDir, [mirror.path]),
        replaceShallowCommits(machine, gitDir, mirror.shallowCommits),
      ]);
    },
    fetch: (repository: Repository, args: string[], options: CallOptions) =>
      repository.runRemote(repo, args, { ...options, access: { applyTo: (env) => withGitConfig(env, rewrites) } }),
  };
}

/** Makes every fetch from origin go through the mirror, which also has what a checkout gets from its own remote. */
export function fetchingThroughMirror(
  direct: Origin,
  location: Pick<Location, 'machine' | 'scratch'>,
  state: Pick<RunState, 'request' | 'companion'>,
): Origin {
  const { repo } = state.request;
  const copy = originCopy(location, state);
  return {
    ...direct,
    fetch(repository, args, { from = repo, ...options } = {}) {
      if (from !== repo) return repository.runRemote(from, args, options);
      return direct.withMirror(async (mirror) => {
        await copy.write(mirror, (await location.machine.read(join(mirror.path, 'HEAD'))) ?? '');
        return copy.fetch(repository, args, options);
      });
    },
  };
}
