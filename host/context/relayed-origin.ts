import { join } from 'node:path';
import { localPath } from '../../contract/repo.ts';
import type { Machine } from '../../system/machine.ts';
import { settleAll } from '../../system/promises.ts';
import { waitingFor } from '../../system/waits.ts';
import type { MirrorClient } from '../cache/mirror.ts';
import type { MirrorCache } from '../cache/mirrors.ts';
import { withGitConfig, type ConfigEntry } from '../env/git-config.ts';
import { listPackFiles, packFolderOf } from '../git/objects.ts';
import { replaceShallowCommits } from '../git/shallow.ts';
import { transferFile } from '../git/transfer.ts';
import type { Location } from '../machines/location.ts';
import type { RunState } from '../records/run-state.ts';
import type { Origin } from './origin.ts';
import { originCopy } from './origin-copy.ts';
import type { SharedHistory } from './shared-history.ts';

interface RemoteSide {
  location: Pick<Location, 'machine' | 'scratch' | 'mirror' | 'link'>;
  mirrorClient: MirrorClient;
  sharedHistory: Pick<SharedHistory, 'link'>;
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
  { location, mirrorClient, sharedHistory }: RemoteSide,
  state: Pick<RunState, 'request' | 'companion'>,
): Origin {
  const { repo } = state.request;
  const { machine } = location;
  const copy = originCopy(location, state);
  const noPush = copy.urls.map((url): ConfigEntry => [`url.${NO_PUSH_URL}.pushInsteadOf`, url]);

  const withMirror: Origin['withMirror'] = (use) =>
    onHost.withMirror(async (source) => {
      const head = (await hostMachine.read(join(source.path, 'HEAD'))) ?? '';
      const shared = await sharedHistory.link();
      if (shared !== undefined) {
        const mounted = { ...source, path: shared };
        await copy.write(mounted, head);
        return use(mounted);
      }
      const sent = { ...source, path: location.mirror(repo) };
      const sendAndUse = async () => {
        await settleAll([
          sendPacks(hostMachine, source.path, location, sent.path),
          replaceShallowCommits(machine, sent.path, source.shallowCommits),
          copy.write(sent, head),
        ]);
        return use(sent);
      };
      return mirrors.withLock(
        sent.path,
        sendAndUse,
        waitingFor(`another launch's copy of ${repo} to the executor`, mirrorClient),
      );
    });
  const updateCopy = () => withMirror(() => Promise.resolve());

  return {
    ...onHost,
    cloneUrl: copy.cloneUrl,
    withMirror,
    async invalidateMirror() {
      await mirrors.invalidate(mirrorClient, repo);
      await onHost.invalidateMirror();
    },
    async fetch(repository, args, { from = repo, ...options } = {}) {
      if (from !== repo) return repository.runRemote(from, args, options);
      await updateCopy();
      return copy.fetch(repository, args, options);
    },
    updateForScripts: updateCopy,
    // A path on the worker's host means nothing on the remote machine. A URL still leads to the real origin.
    addToEnvironment: (env) =>
      localPath(repo) === undefined ? env : withGitConfig(env, [...copy.rewrites, ...noPush]),
  };
}

/** Makes the packs of the mirror `target` equal to those of the mirror `source`, sending only those that it lacks. */
async function sendPacks(from: Machine, source: string, location: RemoteSide['location'], target: string) {
  const { machine: to, link } = location;
  const wanted = await listPackFiles(from, source);
  const present = (await to.list(packFolderOf(target))) ?? [];
  async function send(name: string): Promise<void> {
    const [original, copy] = [join(packFolderOf(source), name), join(packFolderOf(target), name)];
    const isCopied = await link?.driver.withExposedFile?.(link.id, original, async (lent) => {
      await to.copy(lent, `${copy}.part`);
      await to.move(`${copy}.part`, copy);
    });
    if (!isCopied) await transferFile(from, original, to, copy);
  }
  // Git treats a pack as complete once its index exists, so indexes go last.
  for (const extension of ['.pack', '.idx'])
    await settleAll(wanted.filter((name) => name.endsWith(extension) && !present.includes(name)).map(send));
  // Old packs go only now, because launches on that machine may need their objects until the repacked ones arrive.
  const obsolete = present.filter((name) => !wanted.includes(name));
  await settleAll(obsolete.map((name) => to.remove(join(packFolderOf(target), name))));
}
