import { messageOf } from '../../../contract/failure.ts';
import type { DockerProfile } from '../../../contract/profile.ts';
import { spawnShell, type DriverContext, type ExecutorDriver, type MachineState } from './driver.ts';
import { namePrefix } from './names.ts';

/** A container for each launch, through the user's own `docker`. */
export function dockerDriver(profile: DockerProfile, context: DriverContext): ExecutorDriver {
  const { image, user, network, cpus, memory, mounts = [], options = [] } = profile;
  const nameOf = (id: string) => namePrefix(context.hostId) + id;
  const ours = `slipway.host=${context.hostId}`;
  const unlessGone = (error: unknown) => {
    if (!/No such (?:container|object)/i.test(messageOf(error))) throw error;
  };

  async function revive(id: string): Promise<MachineState> {
    const format = '--format={{.State.Status}} {{.State.OOMKilled}}';
    const state = await context.run(['docker', 'container', 'inspect', format, nameOf(id)]).catch(unlessGone);
    if (state === undefined || /^(?:removing|dead)/.test(state)) return { gone: 'was deleted' };
    if (!/^(?:exited|created)/.test(state)) return {};
    await context.run(['docker', 'start', nameOf(id)]);
    return state.endsWith('true') ? { outOfMemoryAt: Date.now() } : {};
  }

  async function provide(id: string, signal: AbortSignal): Promise<void> {
    if (!(await revive(id)).gone) return;
    // Swap would let it have twice the limit.
    const limits = Object.entries({ user, network, cpus, memory, 'memory-swap': memory });
    const flags = [
      ...[ours, `slipway.launch=${id}`].map((label) => `--label=${label}`),
      ...limits.flatMap(([name, value]) => (value === undefined ? [] : `--${name}=${value}`)),
      ...mounts.map((mount) => `--volume=${mount}`),
      ...options,
    ];
    // A shell that waits for input keeps it up, and init reaps what is orphaned.
    const idle = ['--detach', '--interactive', '--init', '--entrypoint=/bin/sh'];
    try {
      await context.run(['docker', 'run', `--name=${nameOf(id)}`, ...idle, ...flags, image], { signal });
    } catch (error) {
      if (!messageOf(error).includes('already in use')) throw error;
      await revive(id);
    }
  }

  return {
    shell: (id) => Promise.resolve(spawnShell(['docker', 'exec', '--interactive', nameOf(id), '/bin/sh'], context.env)),
    machines: {
      isRootMounted: profile.root !== undefined && mounts.length > 0,
      provide,
      revive,
      async destroy(id) {
        await context.run(['docker', 'rm', '--force', '--volumes', nameOf(id)]).catch(unlessGone);
      },
      async list() {
        const names = await context.run(['docker', 'ps', '--all', `--filter=label=${ours}`, '--format={{.Names}}']);
        // An image that was committed from a launch passes the labels on, but not the name.
        return names.split('\n').flatMap((name) => (name.startsWith(nameOf('')) ? name.slice(nameOf('').length) : []));
      },
    },
  };
}
