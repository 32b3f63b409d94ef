import { isMapping } from '../../contract/parse.ts';
import type { KubernetesProfile } from '../../contract/profile.ts';
import { MACHINE_ROOTS } from './carrier.ts';
import { machineName } from './names.ts';

export const CONTAINER = 'agent';
export const HOST_LABEL = 'slipway.host';
/** A label's value cannot hold every id. */
export const LAUNCH_ANNOTATION = 'slipway.launch';

/** A shell that waits also reaps what is orphaned. */
const IDLE = 'trap exit TERM; while :; do sleep 3600 & wait; done';

export function podFor({ image, resources, root, pod }: KubernetesProfile, hostId: string, id: string) {
  // A container that is killed for memory is started again, and finds the work still there.
  const volume = root === undefined ? [{ name: 'slipway' }] : [];
  const container = {
    ...{ name: CONTAINER, image, resources, command: ['/bin/sh', '-c', IDLE] },
    volumeMounts: volume.map((it) => ({ ...it, mountPath: MACHINE_ROOTS[0] })),
  };
  const spec = {
    containers: [container],
    volumes: volume.map((it) => ({ ...it, emptyDir: {} })),
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    terminationGracePeriodSeconds: 5,
  };
  const metadata = {
    name: machineName(hostId, id),
    labels: { [HOST_LABEL]: hostId, 'app.kubernetes.io/managed-by': 'slipway' },
    annotations: { [LAUNCH_ANNOTATION]: id },
  };
  return { apiVersion: 'v1', kind: 'Pod', metadata, spec: merge(spec, pod) };
}

/** Mappings are merged, and so are lists of named things, by name. Anything else is replaced. */
function merge(under: unknown, over: unknown): unknown {
  if (isMapping(under) && isMapping(over)) {
    const keys = new Set([...Object.keys(under), ...Object.keys(over)]);
    return Object.fromEntries([...keys].map((key) => [key, merge(under[key], over[key])]));
  }
  if (!isNamedList(under) || !isNamedList(over)) return over ?? under;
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
