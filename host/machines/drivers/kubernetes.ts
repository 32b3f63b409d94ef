import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../../contract/failure.ts';
import type { KubernetesProfile } from '../../../contract/profile.ts';
import { spawnShell, type DriverContext, type ExecutorDriver, type MachineState } from './driver.ts';
import { machineName } from './names.ts';
import { CONTAINER, HOST_LABEL, isRootMounted, LAUNCH_ANNOTATION, podFor } from './pod.ts';

interface StatusReason {
  reason?: string;
  message?: string;
  finishedAt?: string;
}

interface ContainerStatus {
  name: string;
  state?: { running?: object; waiting?: StatusReason; terminated?: StatusReason };
  lastState?: { terminated?: StatusReason };
}

interface Pod {
  metadata: { name: string; deletionTimestamp?: string; annotations?: Record<string, string> };
  status: StatusReason & {
    phase?: string;
    conditions?: (StatusReason & { type: string; status: string })[];
    containerStatuses?: ContainerStatus[];
    initContainerStatuses?: ContainerStatus[];
  };
}

/**
 * The reasons for waiting that fail a new pod at once. Other image pull errors fail it after `PULL_TIMEOUT_MS`. An
 * unschedulable pod is waited for, since the cluster may be adding a node.
 */
const FATAL_REASON =
  /^(?:InvalidImageName|ErrImageNeverPull|CreateContainer|RunContainerError|CrashLoopBackOff)|^\w*ImagePull.*(?:not found|denied|unauthorized)/i;
const FAILED_PULL = /^\w*ImagePull/;
const PULL_TIMEOUT_MS = 60_000;
const MAX_GET_ATTEMPTS = 3;
const RESTART_TIMEOUT_MS = 60_000;

/** Runs each launch in its own pod, using the user's `kubectl` command. */
export function kubernetesDriver(profile: KubernetesProfile, driverContext: DriverContext): ExecutorDriver {
  const { context, namespace, options = [] } = profile;
  const scopeFlags = Object.entries({ context, namespace }).flatMap(([name, value]) =>
    value === undefined ? [] : `--${name}=${value}`,
  );
  const kubectl = (...args: string[]): [string, ...string[]] => ['kubectl', ...scopeFlags, ...options, ...args];
  const nameOf = (id: string) => machineName(driverContext.hostId, id);

  async function getPod(id: string, signal: AbortSignal, attempt = 1): Promise<Pod | undefined> {
    try {
      const json = await driverContext.run(kubectl('get', 'pod', nameOf(id), '--ignore-not-found', '--output=json'), {
        signal,
      });
      return json === '' ? undefined : (JSON.parse(json) as Pod);
    } catch (error) {
      if (attempt === MAX_GET_ATTEMPTS || signal.aborted || messageOf(error).includes('Forbidden')) throw error;
      await sleep(1000);
      return getPod(id, signal, attempt + 1);
    }
  }

  /** Waits until the pod's container is running, or the pod has ended or no longer exists. */
  async function waitForPod(id: string, signal: AbortSignal, isStarting = false): Promise<Pod | undefined> {
    let waitingReason = '';
    let pullingSince: number | undefined;
    try {
      for (let delayMs = 250; ; delayMs = Math.min(1.2 * delayMs, 2000)) {
        const pod = await getPod(id, signal);
        if (!pod || describeEnd(pod) || agentContainer(pod)?.state?.running) return pod;
        waitingReason = describeWaiting(pod) || waitingReason;
        if (FAILED_PULL.test(waitingReason)) pullingSince ??= Date.now();
        const isStuck =
          FATAL_REASON.test(waitingReason) ||
          (FAILED_PULL.test(waitingReason) && Date.now() - (pullingSince ?? 0) > PULL_TIMEOUT_MS);
        if (isStarting && isStuck) throw new Error(`Its pod cannot start: ${waitingReason}`);
        await sleep(delayMs, undefined, { signal });
      }
    } catch (error) {
      throw signal.aborted && waitingReason
        ? new Error(`Its pod is waiting, and \`kubectl get events\` may say more: ${waitingReason}`)
        : error;
    }
  }

  async function destroy(id: string): Promise<void> {
    // `--force` frees the pod's name at once. The launch's work is already saved on the host, or was discarded.
    await driverContext.run(kubectl('delete', 'pod', nameOf(id), '--ignore-not-found', '--force', '--wait=false'));
  }

  async function provide(id: string, signal: AbortSignal): Promise<void> {
    let existing = await getPod(id, signal);
    // Wait for a terminating pod: its processes may still be writing to a volume that the new pod also mounts.
    for (
      const until = Date.now() + RESTART_TIMEOUT_MS / 2;
      existing?.metadata.deletionTimestamp && Date.now() < until;
    ) {
      await sleep(500, undefined, { signal });
      existing = await getPod(id, signal);
    }
    if (existing && describeEnd(existing)) await destroy(id);
    if (!existing || describeEnd(existing)) {
      const input = JSON.stringify(podFor(profile, driverContext.hostId, id));
      await driverContext.run(kubectl('create', '--filename=-'), { signal, input }).catch((error: unknown) => {
        if (!messageOf(error).includes('AlreadyExists')) throw error;
      });
    }
    const pod = await waitForPod(id, signal, true);
    const end = pod ? describeEnd(pod) : 'was deleted';
    if (end) throw new Error(`Its pod ${end}.`);
  }

  async function ensureRunning(id: string): Promise<MachineState> {
    const pod = await waitForPod(id, AbortSignal.timeout(RESTART_TIMEOUT_MS));
    const gone = pod ? describeEnd(pod) : 'was deleted or evicted';
    const { lastState, state } = (pod && agentContainer(pod)) ?? {};
    const { reason, finishedAt = '' } = state?.terminated ?? lastState?.terminated ?? {};
    // Kubernetes truncates timestamps to whole seconds, so use the end of that second.
    return { gone, outOfMemoryAt: reason === 'OOMKilled' ? Date.parse(finishedAt) + 999 : undefined };
  }

  const shellCommand = (id: string) =>
    kubectl('exec', '--stdin', nameOf(id), `--container=${CONTAINER}`, '--', '/bin/sh');

  return {
    shell: (id) => Promise.resolve(spawnShell(shellCommand(id), driverContext.env)),
    proxyEntrance: (id) => ({ argv: shellCommand(id), env: driverContext.env }),
    machines: {
      isRootMounted: isRootMounted(profile),
      provide,
      ensureRunning,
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

function agentContainer({ status }: Pod): ContainerStatus | undefined {
  return status.containerStatuses?.find(({ name }) => name === CONTAINER);
}

/** Describes how a pod ended, such as "was deleted". Undefined if the pod can still run. */
function describeEnd({ metadata, status }: Pod): string | undefined {
  const disruption = status.conditions?.find(
    (condition) => condition.type === 'DisruptionTarget' && condition.status === 'True',
  );
  if (status.reason === 'Evicted') return `was evicted (${describe(status)})`;
  if (metadata.deletionTimestamp === undefined && !['Failed', 'Succeeded'].includes(status.phase ?? ''))
    return undefined;
  if (disruption) return `was evicted (${describe(disruption)})`;
  return metadata.deletionTimestamp === undefined ? `has ended (${describe(status)})` : 'was deleted';
}

/** Describes why a pod is not running yet. Empty if its status gives no reason. */
function describeWaiting({
  status: { initContainerStatuses = [], containerStatuses = [], conditions = [] },
}: Pod): string {
  const stuck = [...initContainerStatuses, ...containerStatuses].find(({ state }) => state?.waiting);
  const causes = stuck
    ? [stuck.state?.waiting, stuck.lastState?.terminated]
    : [conditions.find(({ status }) => status === 'False')];
  return causes.flatMap((cause) => (cause ? describe(cause) : [])).join('; ');
}

function describe({ reason, message }: StatusReason = {}): string {
  return [reason, message?.replace(/\s+/g, ' ').trim()].filter(Boolean).join(': ') || 'no reason was given';
}
