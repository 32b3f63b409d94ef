import { isBlank, isMapping } from '../../../contract/parse.ts';
import { MACHINE_ROOTS, type KubernetesProfile } from '../../../contract/profile.ts';
import { machineName } from './names.ts';

export const CONTAINER = 'agent';
export const HOST_LABEL = 'slipway.host';
/** The launch id is an annotation, because not every id is a valid label value. */
export const LAUNCH_ANNOTATION = 'slipway.launch';

/** Asks the Cluster Autoscaler and Karpenter not to evict the pod, which would lose the agent's work. */
const NO_EVICTION = {
  'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false',
  'karpenter.sh/do-not-disrupt': 'true',
};
/** Keeps the container running. The shell's `wait` also reaps orphaned processes. */
const KEEP_ALIVE_SCRIPT = 'trap exit TERM; while :; do sleep 3600 & wait; done';

interface Spec {
  containers: { name: string; volumeMounts?: { name: string; mountPath: string }[] }[];
  volumes?: { name: string; emptyDir?: object }[];
}

/** The manifest of a launch's pod. */
export function podFor(profile: KubernetesProfile, hostId: string, id: string) {
  const metadata = {
    name: machineName(hostId, id),
    labels: { 'app.kubernetes.io/managed-by': 'slipway', ...profile.metadata?.labels, [HOST_LABEL]: hostId },
    annotations: { ...NO_EVICTION, ...profile.metadata?.annotations, [LAUNCH_ANNOTATION]: id },
  };
  return { apiVersion: 'v1', kind: 'Pod', metadata, spec: specOf(profile) };
}

/** Whether Slipway's folder is on a volume that outlives the pod. */
export function isRootMounted(profile: KubernetesProfile): boolean {
  const volume = volumeAtRoot(specOf(profile), profile);
  return volume !== undefined && !('emptyDir' in volume) && !('ephemeral' in volume);
}

function specOf(profile: KubernetesProfile): Spec {
  const { image, resources, root = MACHINE_ROOTS[0], pod } = profile;
  const defaults = {
    containers: [{ name: CONTAINER, image, resources, command: ['/bin/sh', '-c', KEEP_ALIVE_SCRIPT] }],
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    terminationGracePeriodSeconds: 5,
  };
  const spec = merge(defaults, pod) as Spec;
  if (volumeAtRoot(spec, profile)) return spec;
  // An emptyDir volume keeps the work when an OOM-killed container is restarted.
  const name = 'slipway-root';
  const containers = [{ name: CONTAINER, volumeMounts: [{ name, mountPath: root }] }];
  return merge(spec, { containers, volumes: [{ name, emptyDir: {} }] }) as Spec;
}

function volumeAtRoot({ containers, volumes }: Spec, { root = MACHINE_ROOTS[0] ?? '' }: KubernetesProfile) {
  const mounts = containers.find(({ name }) => name === CONTAINER)?.volumeMounts ?? [];
  const [nearest] = mounts
    .filter(({ mountPath }) => `${root}/`.startsWith(mountPath.replace(/\/*$/, '/')))
    .sort((one, other) => other.mountPath.length - one.mountPath.length);
  return nearest && volumes?.find(({ name }) => name === nearest.name);
}

/** Merges mappings by key, and lists of named items by name. Any other value in `override` replaces that in `base`. */
function merge(base: unknown, override: unknown): unknown {
  if (isMapping(base) && isMapping(override)) {
    const keys = new Set([...Object.keys(base), ...Object.keys(override)]);
    return Object.fromEntries([...keys].map((key) => [key, merge(base[key], override[key])]));
  }
  if (!isNamedList(base) || !isNamedList(override)) return isBlank(override) ? base : override;
  const merged = base.map((item) =>
    merge(
      item,
      override.find(({ name }) => name === item.name),
    ),
  );
  return [...merged, ...override.filter(({ name }) => !base.some((item) => item.name === name))];
}

function isNamedList(value: unknown): value is { name: unknown }[] {
  return Array.isArray(value) && value.every((item) => isMapping(item) && 'name' in item);
}
