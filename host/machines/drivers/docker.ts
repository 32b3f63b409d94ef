import { existsSync } from 'node:fs';
import { messageOf } from '../../../contract/failure.ts';
import { isRootMounted, sharesHistory, type DockerProfile } from '../../../contract/profile.ts';
import { makeReadableFolder, removeIfEmpty } from '../../../system/files.ts';
import { sharedHistoryOf } from '../../../system/home.ts';
import { spawnShell, type DriverContext, type ExecutorDriver, type MachineState } from './driver.ts';
import { namePrefix } from './names.ts';

const SHARED_HISTORY_MOUNT = '/run/slipway-history';

/** Runs each launch in its own container, using the user's `docker` command. */
export function dockerDriver(profile: DockerProfile, context: DriverContext): ExecutorDriver {
  const { image, user, network, cpus, memory, mounts = [], options = [] } = profile;
  const nameOf = (id: string) => namePrefix(context.hostId) + id;
  const hostLabel = `slipway.host=${context.hostId}`;
  const ignoreNotFound = (error: unknown) => {
    if (!/No such (?:container|object)/i.test(messageOf(error))) throw error;
  };

  async function ensureRunning(id: string): Promise<MachineState> {
    const format = '--format={{.State.Status}} {{.State.OOMKilled}}';
    const state = await context.run(['docker', 'container', 'inspect', format, nameOf(id)]).catch(ignoreNotFound);
    if (state === undefined || /^(?:removing|dead)/.test(state)) return { gone: 'was deleted' };
    if (!/^(?:exited|created)/.test(state)) return {};
    await context.run(['docker', 'start', nameOf(id)]);
    return state.endsWith('true') ? { outOfMemoryAt: Date.now() } : {};
  }

  /** A workspace on a lasting mount still needs its shared history after the setting has been turned off. */
  function sharedHistoryFlags(id: string): string[] {
    const folder = sharedHistoryOf(context.home, id);
    if (!(sharesHistory(context.cache, profile) === true || existsSync(folder)) || folder.includes(':')) return [];
    makeReadableFolder(folder);
    return [`--volume=${folder}:${SHARED_HISTORY_MOUNT}:ro`];
  }

  async function provide(id: string, signal: AbortSignal, spareId?: string): Promise<void> {
    if (!(await ensureRunning(id)).gone) return;
    if (spareId !== undefined && !(await ensureRunning(spareId)).gone) {
      await context.run(['docker', 'rename', nameOf(spareId), nameOf(id)], { signal });
      return;
    }
    // Without `--memory-swap`, the container could use twice its memory limit.
    const limits = Object.entries({ user, network, cpus, memory, 'memory-swap': memory });
    const flags = [
      ...[hostLabel, `slipway.launch=${id}`].map((label) => `--label=${label}`),
      ...limits.flatMap(([name, value]) => (value === undefined ? [] : `--${name}=${value}`)),
      ...mounts.map((mount) => `--volume=${mount}`),
      ...sharedHistoryFlags(spareId ?? id),
      ...options,
    ];
    // A shell that waits on stdin keeps the container running, and `--init` reaps orphaned processes.
    const keepAlive = ['--detach', '--interactive', '--init', '--entrypoint=/bin/sh'];
    try {
      await context.run(['docker', 'run', `--name=${nameOf(id)}`, ...keepAlive, ...flags, image], { signal });
    } catch (error) {
      if (!messageOf(error).includes('already in use')) throw error;
      await ensureRunning(id);
    }
  }

  const shellCommand = (id: string): [string, ...string[]] => [
    'docker',
    'exec',
    '--interactive',
    nameOf(id),
    '/bin/sh',
  ];

  return {
    shell: (id) => Promise.resolve(spawnShell(shellCommand(id), context.env)),
    proxyEntrance: (id) => ({ argv: shellCommand(id), env: context.env }),
    sharedHistoryMount: SHARED_HISTORY_MOUNT,
    machines: {
      isRootMounted: isRootMounted(profile),
      provide,
      ensureRunning,
      async destroy(id) {
        await context.run(['docker', 'rm', '--force', '--volumes', nameOf(id)]).catch(ignoreNotFound);
        await removeIfEmpty(sharedHistoryOf(context.home, id));
      },
      async list() {
        const names = await context.run([
          'docker',
          'ps',
          '--all',
          `--filter=label=${hostLabel}`,
          '--format={{.Names}}',
        ]);
        // Check the name too: a container made from a `docker commit` of a launch inherits the launch's labels.
        return names.split('\n').flatMap((name) => (name.startsWith(nameOf('')) ? name.slice(nameOf('').length) : []));
      },
    },
  };
}
