import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../../contract/failure.ts';
import type { KubernetesProfile } from '../../../contract/profile.ts';
import { spawnShell, type DriverContext, type ExecutorDriver, type MachineState } from './driver.ts';
import { machineName } from './names.ts';
import { CONTAINER, HOST_LABEL, isRootMounted, LAUNCH_ANNOTATION, podFor } from './pod.ts';

interface Cause {
  reason?: string;
  message?: string;
  finishedAt?: string;
}

interface ContainerStatus {
  name: string;
  state?: { running?: object; waiting?: Cause; terminated?: Cause };
  lastState?: { terminated?: Cause };
}

interface Pod {
  metadata: { name: string; deletionTimestamp?: string; annotations?: Record<string, string> };
  status: Cause & {
    phase?: string;
    conditions?: (Cause & { type: string; status: string })[];
    containerStatuses?: ContainerStatus[];
    initContainerStatuses?: ContainerStatus[];
  };
}

/** A pod that cannot be scheduled is waited for, since a node may be on its way. These are given up: at once, or soon. */
const HOPELESS =
  /^(?:InvalidImageName|ErrImageNeverPull|CreateContainer|RunContainerError|CrashLoopBackOff)|^\w*ImagePull.*(?:not found|denied|unauthorized)/i;
const FAILED_PULL = /^\w*ImagePull/;
const PULL_PATIENCE_MS = 60_000;
const MOST_FAILED_LOOKS = 3;
const RESTART_MS = 60_000;

/** A pod for each launch, through the user's own `kubectl`. */
export function kubernetesDriver(profile: KubernetesProfile, driverContext: DriverContext): ExecutorDriver {
  const { context, namespace, options = [] } = profile;
  const where = Object.entries({ context, namespace }).flatMap(([name, value]) =>
    value === undefined ? [] : `--${name}=${value}`,
  );
  const kubectl = (...args: string[]): [string, ...string[]] => ['kubectl', ...where, ...options, ...args];
  const nameOf = (id: string) => machineName(driverContext.hostId, id);

  async function look(id: string, signal: AbortSignal, attempt = 1): Promise<Pod | undefined> {
    try {
      const json = await driverContext.run(kubectl('get', 'pod', nameOf(id), '--ignore-not-found', '--output=json'), {
        signal,
      });
      return json === '' ? undefined : (JSON.parse(json) as Pod);
    } catch (error) {
      if (attempt === MOST_FAILED_LOOKS || signal.aborted || messageOf(error).includes('Forbidden')) throw error;
      await sleep(1000);
      return look(id, signal, attempt + 1);
    }
  }

  /** Returns once the pod's container runs, or the pod is over. */
  async function settle(id: string, signal: AbortSignal, isStarting = false): Promise<Pod | undefined> {
    let why = '';
    let pullingSince: number | undefined;
    try {
      for (let pause = 250; ; pause = Math.min(1.2 * pause, 2000)) {
        const pod = await look(id, signal);
        if (!pod || endOf(pod) || ownContainer(pod)?.state?.running) return pod;
        why = holdUpOf(pod) || why;
        if (FAILED_PULL.test(why)) pullingSince ??= Date.now();
        const isStuck =
          HOPELESS.test(why) || (FAILED_PULL.test(why) && Date.now() - (pullingSince ?? 0) > PULL_PATIENCE_MS);
        if (isStarting && isStuck) throw new Error(`Its pod cannot start: ${why}`);
        await sleep(pause, undefined, { signal });
      }
    } catch (error) {
      throw signal.aborted && why
        ? new Error(`Its pod is waiting, and \`kubectl get events\` may say more: ${why}`)
        : error;
    }
  }

  async function destroy(id: string): Promise<void> {
    // Forced, its name is free at once. Its work is safe on the host, or was given up.
    await driverContext.run(kubectl('delete', 'pod', nameOf(id), '--ignore-not-found', '--force', '--wait=false'));
  }

  async function provide(id: string, signal: AbortSignal): Promise<void> {
    let earlier = await look(id, signal);
    // Its processes may still be writing to a volume that the next one has too.
    for (const until = Date.now() + RESTART_MS / 2; earlier?.metadata.deletionTimestamp && Date.now() < until;) {
      await sleep(500, undefined, { signal });
      earlier = await look(id, signal);
    }
    if (earlier && endOf(earlier)) await destroy(id);
    if (!earlier || endOf(earlier)) {
      const input = JSON.stringify(podFor(profile, driverContext.hostId, id));
      await driverContext.run(kubectl('create', '--filename=-'), { signal, input }).catch((error: unknown) => {
        if (!messageOf(error).includes('AlreadyExists')) throw error;
      });
    }
    const pod = await settle(id, signal, true);
    const end = pod ? endOf(pod) : 'was deleted';
    if (end) throw new Error(`Its pod ${end}.`);
  }

  async function revive(id: string): Promise<MachineState> {
    const pod = await settle(id, AbortSignal.timeout(RESTART_MS));
    const gone = pod ? endOf(pod) : 'was deleted or evicted';
    const { lastState, state } = (pod && ownContainer(pod)) ?? {};
    const { reason, finishedAt = '' } = state?.terminated ?? lastState?.terminated ?? {};
    // Its clock shows whole seconds.
    return { gone, outOfMemoryAt: reason === 'OOMKilled' ? Date.parse(finishedAt) + 999 : undefined };
  }

  return {
    shell: (id) =>
      Promise.resolve(
        spawnShell(
          kubectl('exec', '--stdin', nameOf(id), `--container=${CONTAINER}`, '--', '/bin/sh'),
          driverContext.env,
        ),
      ),
    machines: {
      isRootMounted: isRootMounted(profile),
      provide,
      revive,
      destroy,
      async list() {
        const json = await driverContext.run(
          kubectl('get', 'pods', `--selector=${HOST_LABEL}=${driverContext.hostId}`, '--output=json'),
        );
        return (JSON.parse(json) as { items: Pod[] }).items.flatMap(({ metadata: { name, annotations } }) => {
          const id = annotations?.[LAUNCH_ANNOTATION] ?? '';
          return name === nameOf(id) ? [id] : [];
        });
      },
    },
  };
}

function ownContainer({ status }: Pod): ContainerStatus | undefined {
  return status.containerStatuses?.find(({ name }) => name === CONTAINER);
}

/** What became of a pod that will never run again, in words. */
function endOf({ metadata, status }: Pod): string | undefined {
  const disruption = status.conditions?.find((it) => it.type === 'DisruptionTarget' && it.status === 'True');
  if (status.reason === 'Evicted') return `was evicted (${describe(status)})`;
  if (metadata.deletionTimestamp === undefined && !['Failed', 'Succeeded'].includes(status.phase ?? ''))
    return undefined;
  if (disruption) return `was evicted (${describe(disruption)})`;
  return metadata.deletionTimestamp === undefined ? `has ended (${describe(status)})` : 'was deleted';
}

function holdUpOf({ status: { initContainerStatuses = [], containerStatuses = [], conditions = [] } }: Pod): string {
  const stuck = [...initContainerStatuses, ...containerStatuses].find(({ state }) => state?.waiting);
  const causes = stuck
    ? [stuck.state?.waiting, stuck.lastState?.terminated]
    : [conditions.find(({ status }) => status === 'False')];
  return causes.flatMap((cause) => (cause ? describe(cause) : [])).join('; ');
}

function describe({ reason, message }: Cause = {}): string {
  return [reason, message?.replace(/\s+/g, ' ').trim()].filter(Boolean).join(': ') || 'no reason was given';
}
