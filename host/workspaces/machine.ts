import type { Config } from '../../contract/config.ts';
import { hasProxy, profilesOf, remoteSettingsOf } from '../../contract/profile.ts';
import { launchName } from '../../system/launch-name.ts';
import { settleAll, unlessAborted } from '../../system/promises.ts';
import { reportWait, waitingFor } from '../../system/waits.ts';
import type { RunContext } from '../context/run-context.ts';
import type { WorkerSettings } from '../env/worker-settings.ts';
import type { Link } from '../machines/link.ts';
import { currentProfile, type Links } from '../machines/links.ts';
import { countMemoryKills } from '../machines/memory-kills.ts';
import { provisionMachine } from '../machines/provision.ts';
import { remoteMachine } from '../machines/remote-machine.ts';
import type { Proxies } from '../proxy/proxies.ts';
import type { RunState } from '../records/run-state.ts';
import { hasBubblewrap } from '../sandbox/unavailable.ts';

export interface MachineDependencies {
  config: Pick<Config, 'executors' | 'timing'>;
  links: Pick<Links, 'toLaunch' | 'closeIfIdle'>;
  proxies: Pick<Proxies, 'update'>;
}

/** The executors that need no profile. Both work on the worker's host. */
const BUILT_IN_EXECUTORS = ['local', 'worktree'];

export function executorNames(config: Pick<Config, 'executors'>): string[] {
  return [...BUILT_IN_EXECUTORS, ...profilesOf(config).keys()];
}

/** Those that work on this host: the built-in sandbox needs bubblewrap. */
export function availableExecutors({ config, env }: WorkerSettings): string[] {
  return executorNames(config).filter((name) => name !== 'sandbox' || name in config.executors || hasBubblewrap(env));
}

/** Records the profile of a launch on a remote executor, as the configuration has it now. */
export async function recordProfile(config: Pick<Config, 'executors'>, state: RunState): Promise<void> {
  const { request, record } = state;
  const name = request.executor;
  if (BUILT_IN_EXECUTORS.includes(name)) return;
  const profile = record.remote?.profile ?? profilesOf(config).get(name);
  if (!profile) throw new Error(`This worker has no executor ${name}.`);
  const remote = { ...record.remote, name, profile: currentProfile(config, name, profile) };
  await state.update((latest) => (latest.remote = remote));
}

/** Creates the machine of a launch that has a recorded profile, or finds the one that it has, and records it. */
export async function provideMachine(
  { config, links, proxies }: MachineDependencies,
  { state, signal, onWait }: Pick<RunContext, 'state' | 'signal' | 'onWait'>,
  startedAt: number,
): Promise<void> {
  const {
    id,
    record: { remote },
  } = state;
  if (!remote) return;
  const { name, spare: spareId } = remote;

  // A new link uses the current profile, and does not remember an earlier outage.
  links.closeIfIdle(launchName(id));
  const link = links.toLaunch(state.record, remote);
  const provisioning = provisionMachine(link, {
    id: link.id,
    name,
    spareId,
    timeout: config.timing.provision,
    startedAt,
    signal,
  });
  const startProxy = async () => {
    // A sandbox connects to its proxy, so the two can start together. Any other proxy connects to its machine.
    if (remote.profile.type !== 'sandbox') await provisioning;
    return hasProxy(remote.profile) ? (await unlessAborted(proxies.update(link), signal)).port : undefined;
  };
  const [found, proxyPort] = await reportWait(
    settleAll([provisioning, startProxy()]),
    waitingFor(`a machine of the executor ${name}`, { onWait }),
  );
  // Someone may have moved the folder, and left a symbolic link in its place. The recorded paths then still work.
  const isSameRoot = remote.root && (await remoteMachine(link, { signal }).realPath(remote.root)) === found;
  const root = isSameRoot ? remote.root : found;
  const memoryKills = await countMemoryKills(link, signal);
  await state.update((latest, runRecord) => {
    // A machine that was recreated for another user has its folders elsewhere.
    if (remote.root !== root) delete latest.workspace;
    latest.remote = { ...remote, root };
    latest.proxyPort = proxyPort;
    runRecord.memoryKills = memoryKills;
  });
}

/**
 * Removes the launch's own machine, if it has one. Unless `keepFolder` is set, also removes the launch's remote folder
 * if that would outlive the machine.
 */
export async function destroyMachine(
  links: Pick<Links, 'toLaunch' | 'close'>,
  { state: { record }, location }: Pick<RunContext, 'state' | 'location'>,
  { keepFolder = false } = {},
): Promise<void> {
  if (!record.remote) return;
  const {
    id,
    driver: { machines },
  } = links.toLaunch(record, record.remote);
  const mayOutliveMachine = !machines || remoteSettingsOf(record.remote.profile).root !== undefined;
  if (!keepFolder && location.link && mayOutliveMachine) await location.machine.remove(location.scratch);
  await machines?.destroy(id);
  if (record.remote.spare !== undefined) await machines?.destroy(record.remote.spare);
  links.close(id);
}

/** Ends what a launch keeps in memory while it is in use: its proxy, and the processes of its sandbox. */
export async function stopMachine(proxies: Pick<Proxies, 'close'>, link: Pick<Link, 'id' | 'driver'>): Promise<void> {
  const stopping = link.driver.machines?.stop?.(link.id);
  await Promise.all([stopping, link.driver.proxyEntrance && proxies.close(link.id)]);
}
