import { readFile } from 'node:fs/promises';
import { LaunchFailure, messageOf } from '../../contract/failure.ts';
import type { Entrance, ModelRoute } from '../../proxy/protocol.ts';
import type { Home } from '../../system/home.ts';
import { createKeyedMutex } from '../../system/keyed-mutex.ts';
import { launchName } from '../../system/launch-name.ts';
import type { Machine } from '../../system/machine.ts';
import { builtFile } from '../../system/package.ts';
import { waitingFor } from '../../system/waits.ts';
import type { WorkerSettings } from '../env/worker-settings.ts';
import type { Link } from '../machines/link.ts';
import { lastRun, type LaunchRecord, type RunRecord } from '../records/record.ts';
import type { RecordStore } from '../records/store.ts';
import { turnOf } from '../records/turns.ts';
import type { Log } from '../runtime/log.ts';
import { findProxy, startProxy, type Control } from './control.ts';
import { phaseOf, policyOf, profileOf } from './policy.ts';

export type Proxies = ReturnType<typeof createProxies>;
type Target = Pick<Link, 'id' | 'launchId' | 'driver'>;

interface ProxyDependencies extends WorkerSettings {
  home: Home;
  machine: Machine;
  records: Pick<RecordStore, 'require'>;
  /** The routes of the agent of a launch's latest run. */
  modelRoutes: (record: LaunchRecord) => ModelRoute[];
  log: Log;
}

const MAX_START_ATTEMPTS = 5;
const RESTART_DELAY_MS = 200;

/** The launch proxies of this host, one for each machine that has one. A proxy outlives the worker. */
export function createProxies({ config, env, home, machine, records, modelRoutes, log }: ProxyDependencies) {
  const controls = new Map<string, Control>();
  /** By machine, the turn that has ended, as `turnKey` names it. The record says so only when the step has ended too. */
  const endedAgents = new Map<string, string>();
  /** The machines on which a script was started, which goes on without the worker even after the run has closed. */
  const withScripts = new Set<string>();
  const mutex = createKeyedMutex();
  const withLock = <T>(id: string, work: () => Promise<T>) => mutex(id, work, waitingFor('the launch proxy'));
  let isDisconnected = false;

  async function connect(target: Target): Promise<Control> {
    const { id } = target;
    const existing = controls.get(id);
    if (existing && !existing.socket.destroyed) return existing;
    const control =
      (await findProxy(home, id)) ?? (await startProxy({ home, machine, env }, id, ledgerOf(home, target)));
    controls.set(id, control);
    if (isDisconnected) control.socket.destroy();
    // A proxy that was killed is replaced, unless something has replaced or closed it by then.
    const replace = () =>
      withLock(id, async () => controls.get(id) === control && !isDisconnected && configure(target)).catch(
        (error: unknown) => {
          log('warn', messageOf(error), { launch: target.launchId });
        },
      );
    control.socket.on('close', () => setTimeout(() => void replace(), RESTART_DELAY_MS).unref());
    return control;
  }

  async function entranceOf({ id, driver }: Target, record: LaunchRecord): Promise<Entrance> {
    const entrance = driver.proxyEntrance?.(id);
    if (!entrance) throw new Error('This executor cannot have the launch proxy.');
    if ('socket' in entrance) return entrance;
    const forwarder = await readFile(builtFile('#forwarder'), 'utf8');
    // A new run takes any port: nothing uses that of the last run any more, and another program may have taken it.
    const port = lastRun(record).plan ? (record.proxyPort ?? 0) : 0;
    return { ...entrance, forwarder, path: profileOf(config, record)?.path ?? [], port };
  }

  async function configure(target: Target): Promise<{ control: Control; port: number }> {
    const { id } = target;
    const record = await records.require(target.launchId);
    const recorded = id === launchName(record.id) ? phaseOf(record) : 'verify';
    const phase = recorded === 'agent' && endedAgents.get(id) === turnKey(lastRun(record)) ? 'closed' : recorded;
    const policy = policyOf(config, record, phase, () => modelRoutes(record));
    // A terminal ends with the worker, so its proxy can too.
    if (policy.lingerMs !== undefined && !withScripts.has(id)) policy.lingerMs = 0;
    const call = { policy, entrance: await entranceOf(target, record) };
    for (let attempt = 1; attempt <= MAX_START_ATTEMPTS && !isDisconnected; attempt++) {
      const control = await connect(target);
      const answer = await control.call('configure', call);
      if (answer) return { control, port: answer.value };
    }
    throw new LaunchFailure('PROCESS_LOST', 'The launch proxy keeps ending.', {
      hint: 'Check what is killing it on the host, such as the out-of-memory killer.',
    });
  }

  return {
    /** Starts a machine's proxy if it is not running, and gives it the policy that the record implies now. */
    update(target: Target, { forScript = false } = {}) {
      if (forScript) withScripts.add(target.id);
      return withLock(target.id, () => configure(target));
    },
    /** Closes the model routes for the rest of a run's turn, and waits until the calls in flight have been counted. */
    async endModelCalls(target: Target, run: RunRecord): Promise<void> {
      endedAgents.set(target.id, turnKey(run));
      await withLock(target.id, () => configure(target));
    },
    /** Ends a machine's proxy, if it has one, after the calls in flight have been counted. */
    close: (id: string) =>
      withLock(id, async () => {
        const control = controls.get(id) ?? (await findProxy(home, id));
        controls.delete(id);
        endedAgents.delete(id);
        withScripts.delete(id);
        await control?.call('close', null);
      }),
    /** Leaves every proxy running. */
    disconnect(): void {
      isDisconnected = true;
      for (const { socket } of controls.values()) socket.destroy();
    },
  };
}

function turnKey(run: RunRecord): string {
  return `${run.id} ${turnOf(run)}`;
}

/** A temporary machine has a ledger of its own, beside the launch's. */
export function ledgerOf(home: Home, { id, launchId }: Pick<Link, 'id' | 'launchId'>): string {
  return home.ledger(launchId) + id.slice(launchName(launchId).length);
}
