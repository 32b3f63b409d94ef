import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { SandboxProfile } from '../../../contract/profile.ts';
import { shellWord } from '../../../contract/text.ts';
import { makeReadableFolder, readText, removeIfEmpty, writeDurably } from '../../../system/files.ts';
import { sharedHistoryOf } from '../../../system/home.ts';
import { createKeyedMutex } from '../../../system/keyed-mutex.ts';
import { waitingFor } from '../../../system/waits.ts';
import { AGENTCTL_INSIDE, filesFolderOf, foldersOf, FORWARDER_PORT, proxySocketIn } from '../../sandbox/folders.ts';
import { withExposedFile } from '../../sandbox/exposed-file.ts';
import { killSandbox } from '../../sandbox/process.ts';
import { isListening, openShell } from '../../sandbox/shell.ts';
import { createFiles, startSandbox } from '../../sandbox/start.ts';
import { findBubblewrap } from '../../sandbox/unavailable.ts';
import { chooseUser } from '../../sandbox/user.ts';
import type { DriverContext, ExecutorDriver } from './driver.ts';

/** Runs each launch in its own bubblewrap on the worker's host. Its files are on disk, and outlive its processes. */
export function sandboxDriver(profile: SandboxProfile, context: DriverContext): ExecutorDriver {
  const { home, env, machine } = context;
  const folders = (id: string) => foldersOf(home, id);
  const mutex = createKeyedMutex();
  const withLock = <T>(id: string, work: () => Promise<T>) =>
    mutex(id, work, waitingFor('the sandbox to start or end'));
  const makePipes = (paths: string[]) => context.run(['mkfifo', '-m', '666', ...paths]);
  const remove = (path: string) => machine.remove(path);

  async function startIfStopped(id: string) {
    if (isListening(folders(id))) return undefined;
    const visible = { agentCommands: context.agentCommands(), agentctlPackages: context.agentctlPackages() };
    const spareId = await readText(folders(id).spareId);
    const spareFiles = spareId === undefined ? undefined : folders(spareId).files;
    const sharedHistory = sharedHistoryOf(home, spareId ?? id);
    return startSandbox(folders(id), {
      ...visible,
      spareFiles,
      sharedHistory,
      profile,
      env,
      slipwayHome: home.root,
      makePipes,
      remove,
    });
  }

  return {
    shell: (id, { isUntrusted }) =>
      withLock(id, async () => {
        const started = await startIfStopped(id);
        const shell = await openShell(folders(id), makePipes).catch(async (error: unknown) => {
          await started?.forwarding;
          throw error;
        });
        // Slipway's own git reads the configuration in this HOME. Untrusted code must not prepare it for a later run.
        const userHome = isUntrusted ? '/tmp/.home' : join(folders(id).files, 'home');
        shell.stream.write(`export HOME=${shellWord(userHome)}; [ -d "$HOME" ] || mkdir "$HOME"\n`);
        return { ...shell, ready: started?.forwarding };
      }),
    withExposedFile: (id, path, use) => withExposedFile(folders(id), path, use),
    installation: (id) => ({ root: folders(id).files, agentctl: AGENTCTL_INSIDE }),
    proxyEntrance(id) {
      makeReadableFolder(folders(id).link);
      return { socket: proxySocketIn(folders(id).link), port: FORWARDER_PORT };
    },
    machines: {
      isRootMounted: false,
      provide: (id, _, spareId) =>
        withLock(id, async () => {
          findBubblewrap(env);
          // A spare's files stay where they are, so that the workspace's path does not change. A sandbox that an earlier
          // launch with this id has left may still mount the earlier launch's spare.
          if (spareId !== (await readText(folders(id).spareId))) {
            await killSandbox(folders(id));
            await (spareId === undefined ? remove(folders(id).spareId) : writeDurably(folders(id).spareId, spareId));
          }
          for (const owner of [spareId ?? id, id].map(folders)) {
            if (!existsSync(owner.files))
              await createFiles(owner, await chooseUser(profile.user, (argv) => context.run(argv)));
          }
        }),
      // A sandbox starts with its first shell, and after a stop with its next.
      ensureRunning: (id) => Promise.resolve(existsSync(folders(id).files) ? {} : { gone: 'was deleted' }),
      stop: (id) => withLock(id, () => killSandbox(folders(id))),
      destroy: (id) =>
        withLock(id, async () => {
          await killSandbox(folders(id));
          await remove(folders(id).state);
          await removeIfEmpty(sharedHistoryOf(home, id));
          await remove(folders(id).files);
        }),
      list: async () => (await machine.list(filesFolderOf(home))) ?? [],
    },
  };
}
