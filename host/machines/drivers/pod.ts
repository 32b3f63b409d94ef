import { isBlank, isMapping } from '../../../contract/parse.ts';
import type { KubernetesProfile } from '../../../contract/profile.ts';
import { MACHINE_ROOTS } from './driver.ts';
import { machineName } from './names.ts';

export const CONTAINER = 'agent';
export const HOST_LABEL = 'slipway.host';
/** A label's value cannot hold every id. */
export const LAUNCH_ANNOTATION = 'slipway.launch';

/** A shell that waits also reaps what is orphaned. */
const IDLE = 'trap exit TERM; while :; do sleep 3600 & wait; done';

interface Spec {
  containers: { name: string; volumeMounts?: { name: string; mountPath: string }[] }[];
  volumes?: { name: string; emptyDir?: object }[];
}

export function podFor(profile: KubernetesProfile, hostId: string, id: string) {
  const metadata = {
    name: machineName(hostId, id),
    labels: { [HOST_LABEL]: hostId, 'app.kubernetes.io/managed-by': 'slipway' },
    annotations: { [LAUNCH_ANNOTATION]: id },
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
  const own = {
    containers: [{ name: CONTAINER, image, resources, command: ['/bin/sh', '-c', IDLE] }],
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    terminationGracePeriodSeconds: 5,
  };
  const spec = merge(own, pod) as Spec;
  if (volumeAtRoot(spec, profile)) return spec;
  // A container that is killed for memory is started again, and finds the work still there.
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

/** Mappings are merged, and so are lists of named things, by name. Anything else is replaced. */
function merge(under: unknown, over: unknown): unknown {
  if (isMapping(under) && isMapping(over)) {
    const keys = new Set([...Object.keys(under), ...Object.keys(over)]);
    return Object.fromEntries([...keys].map((key) => [key, merge(under[key], over[key])]));
  }
  if (!isNamedList(under) || !isNamedList(over)) return isBlank(over) ? under : over;
  const merged = under.map((item) =>
    merge(
      item,
      over.find(({ name }) => name === item.name),
    ),
  );
  return [...merged, ...over.filter(({ name }) => !under.some((item) => item.name === name))];
}

function isNamedList(value: unknown): value is { name: unknown }[] {
  return Array.isArray(value) && value.every((item) => isMapping(item) && 'name' in item);
}
