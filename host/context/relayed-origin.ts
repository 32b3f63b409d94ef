import { join } from 'node:path';
import { localPath } from '../../contract/repo.ts';
import type { Machine } from '../../system/machine.ts';
import { settleAll } from '../../system/promises.ts';
import type { Mirror, MirrorClient } from '../cache/mirror.ts';
import type { MirrorCache } from '../cache/mirrors.ts';
import { withGitConfig, type ConfigEntry } from '../env/git-config.ts';
import { listPackFiles, packFolderOf, writeAlternates } from '../git/objects.ts';
import type { RefMapping } from '../git/refspecs.ts';
import { configSection } from '../git/settings.ts';
import { transferFile } from '../git/transfer.ts';
import type { Location } from '../machines/location.ts';
import type { RunState } from '../records/run-state.ts';
import type { Origin } from './origin.ts';
import { pullRefsOf } from './selection.ts';

interface RemoteSide {
  location: Pick<Location, 'machine' | 'scratch' | 'mirror'>;
  mirrorClient: MirrorClient;
}

/**
 * A URL with a transport that does not exist. A push then fails with this text in its error, instead of silently going
 * to the machine's copy of origin.
 */
const NO_PUSH_URL = 'use-slipway-push-for-this-origin::';

/**
 * The worker fetches origin, and sends a copy of its mirror to the remote machine, where git fetches from that copy. So
 * the host's proxy, logins and mirror serve every executor, and a pull request's machine needs no credential.
 */
export function relayedOrigin(
  onHost: Origin,
  mirrors: Pick<MirrorCache, 'withLock' | 'invalidate'>,
  hostMachine: Machine,
  { location, mirrorClient }: RemoteSide,
  { request }: Pick<RunState, 'request'>,
): Origin {
  const { repo } = request;
  const { machine } = location;
  const copyDir = join(location.scratch, 'origin.git');
  // `git clone` looks for a plain path on disk before it applies URL rewrites, so a path is cloned as a file:// URL.
  const cloneUrl = repo.startsWith('/') ? `file://${repo}` : repo;
  const urls = [...new Set([cloneUrl, repo])];
  const toCopy = urls.map((url): ConfigEntry => [`url.file://${encodeURI(copyDir)}.insteadOf`, url]);
  const noPush = urls.map((url): ConfigEntry => [`url.${NO_PUSH_URL}.pushInsteadOf`, url]);

  const withMirror: Origin['withMirror'] = (use) =>
    onHost.withMirror(async (source) => {
      const head = (await hostMachine.read(join(source.path, 'HEAD'))) ?? '';
      const sent = { ...source, path: location.mirror(repo) };
      const sendAndUse = async () => {
        await settleAll([
          sendPacks(hostMachine, source.path, machine, sent.path),
          ...[sent.path, copyDir].map((gitDir) => replaceShallowCommits(machine, gitDir, source.shallowCommits)),
          writeOriginCopy(machine, copyDir, sent, { head, pullRefs: pullRefsOf(request) }),
        ]);
        return use(sent);
      };
      return mirrors.withLock(sent.path, sendAndUse, mirrorClient.signal);
    });
  const updateCopy = () => withMirror(() => Promise.resolve());

  return {
    ...onHost,
    cloneUrl,
    withMirror,
    async invalidateMirror() {
      await mirrors.invalidate(mirrorClient, repo);
      await onHost.invalidateMirror();
    },
    async fetch(repository, args, { from = repo, ...options } = {}) {
      if (from !== repo) return repository.runRemote(from, args, options);
      await updateCopy();
      return repository.runRemote(repo, args, { ...options, access: { applyTo: (env) => withGitConfig(env, toCopy) } });
    },
    updateForScripts: updateCopy,
    // A path on the worker's host means nothing on the remote machine. A URL still leads to the real origin.
    addToEnvironment: (env) => (localPath(repo) === undefined ? env : withGitConfig(env, [...toCopy, ...noPush])),
  };
}

/** Makes the packs of the mirror `target` equal to those of the mirror `source`, sending only those that it lacks. */
async function sendPacks(from: Machine, source: string, to: Machine, target: string): Promise<void> {
  const wanted = await listPackFiles(from, source);
  const present = (await to.list(packFolderOf(target))) ?? [];
  const send = (name: string) =>
    transferFile(from, join(packFolderOf(source), name), to, join(packFolderOf(target), name));
  // Git treats a pack as complete once its index exists, so indexes go last.
  for (const extension of ['.pack', '.idx'])
    await settleAll(wanted.filter((name) => name.endsWith(extension) && !present.includes(name)).map(send));
  // Old packs go only now, because launches on that machine may need their objects until the repacked ones arrive.
  const obsolete = present.filter((name) => !wanted.includes(name));
  await settleAll(obsolete.map((name) => to.remove(join(packFolderOf(target), name))));
}

function replaceShallowCommits(machine: Machine, gitDir: string, commits: string[]): Promise<void> {
  const path = join(gitDir, 'shallow');
  return commits.length > 0 ? machine.write(path, `${commits.join('\n')}\n`) : machine.remove(path);
}

/**
 * Writes a repository that has origin's refs as this launch last fetched them, and reads the shared mirror's objects.
 */
function writeOriginCopy(
  machine: Machine,
  gitDir: string,
  mirror: Mirror,
  { head, pullRefs }: { head: string; pullRefs: RefMapping[] },
): Promise<unknown> {
  const originNames = new Map(pullRefs.map(({ local, remote }) => [local, remote]));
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
  ]);
}
