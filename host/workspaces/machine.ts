import type { Config } from '../../contract/config.ts';
import { reportWait, waitingFor } from '../../system/waits.ts';
import type { RunContext } from '../context/run-context.ts';
import { currentProfile, type Links } from '../machines/links.ts';
import { countMemoryKills } from '../machines/memory-kills.ts';
import { provisionMachine } from '../machines/provision.ts';
import { remoteMachine } from '../machines/remote-machine.ts';

export interface MachineDependencies {
  config: Pick<Config, 'executors' | 'timing'>;
  links: Pick<Links, 'toLaunch' | 'closeIfIdle'>;
}

/** The executors that need no profile. Both work on the worker's host. */
const BUILT_IN_EXECUTORS = ['local', 'worktree'];

export function executorNames({ executors }: Pick<Config, 'executors'>): string[] {
  return [...BUILT_IN_EXECUTORS, ...Object.keys(executors)];
}

/** Creates the machine of a launch on a remote executor, or finds the one that it has, and records it. */
export async function provideMachine(
  { config, links }: MachineDependencies,
  { state, signal, onWait }: Pick<RunContext, 'state' | 'signal' | 'onWait'>,
  startedAt: number,
): Promise<void> {
  const { id, request, record } = state;
  const name = request.executor;
  if (BUILT_IN_EXECUTORS.includes(name)) return;
  const profile = record.remote?.profile ?? config.executors[name];
  if (!profile) throw new Error(`This worker has no executor ${name}.`);
  const remote = { ...record.remote, name, profile: currentProfile(config, name, profile) };
  await state.update((latest) => (latest.remote = remote));

  // A new link uses the current profile, and does not remember an earlier outage.
  links.closeIfIdle(id);
  const link = links.toLaunch(state.record, remote);
  const found = await reportWait(
    provisionMachine(link, { id, name, timeout: config.timing.provision, startedAt, signal }),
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
    runRecord.memoryKills = memoryKills;
  });
}

/**
 * Removes the launch's own machine, if it has one. Unless `keepFolder` is set, also removes the launch's remote folder
 * if that would outlive the machine.
 */
export async function destroyMachine(
  links: Pick<Links, 'toLaunch' | 'close'>,
  { state: { id, record }, location }: Pick<RunContext, 'state' | 'location'>,
  { keepFolder = false } = {},
): Promise<void> {
  if (!record.remote) return;
  const { machines } = links.toLaunch(record, record.remote).driver;
  const mayOutliveMachine = !machines || record.remote.profile.root !== undefined;
  if (!keepFolder && location.link && mayOutliveMachine) await location.machine.remove(location.scratch);
  await machines?.destroy(id);
  links.close(id);
}
