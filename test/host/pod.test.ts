import { expect, test } from '@jest/globals';
import { parseConfig } from '../../contract/config.ts';
import { readDocument } from '../../contract/document.ts';
import type { KubernetesProfile } from '../../contract/profile.ts';
import { isRootMounted, podFor } from '../../host/machines/drivers/pod.ts';

function profileOf(fields: string) {
  const text = `executors: { pods: { type: kubernetes, image: node, ${fields} } }`;
  return parseConfig(readDocument(Buffer.from(text), Error), 'config').executors.pods as KubernetesProfile;
}
const mounting = (source: string) =>
  `root: /data/slipway, pod: { volumes: [{ name: v, ${source} }], containers: [{ name: agent, volumeMounts: [{ name: v, mountPath: /data }] }] }`;

test.each([
  ['', 'slipway-root', false],
  ['root: /work, pod: { volumes: [{ name: v, secret: {} }] }', 'slipway-root', false],
  [mounting('emptyDir: {}'), 'v', false],
  [mounting('persistentVolumeClaim: { claimName: c }'), 'v', true],
])("with %j, Slipway's folder is on the volume %s, and outlives the pod: %s", (fields, name, isLasting) => {
  const profile = profileOf(fields);
  const { containers } = podFor(profile, 'host', 'id').spec;
  expect([containers[0]?.volumeMounts?.map((mount) => mount.name), isRootMounted(profile)]).toEqual([
    [name],
    isLasting,
  ]);
});

test('a fragment is read as kubectl reads it, and an empty field changes nothing', () => {
  const fields =
    'pod: { hostPID: true, priority: 10, containers: , nodeSelector: , volumes: [{ name: s, secret: { defaultMode: 0400 } }] }';
  const { spec } = podFor(profileOf(fields), 'host', 'id');
  expect(spec).toMatchObject({ hostPID: true, priority: 10, nodeSelector: undefined, containers: [{ image: 'node' }] });
  expect(spec.volumes?.[0]).toEqual({ name: 's', secret: { defaultMode: 0o400 } });
});

test.each([
  ['type: dokcer', 'executors.box.type must be sandbox, docker, ssh'],
  ['type: docker, image: node, memroy: 1g', 'executors.box.memroy is not a field'],
  ['type: docker, image: --privileged', 'executors.box.image must be one word'],
  ['type: sprites, tokenEnv: T, apiUrl: "http://sprites.example"', 'executors.box.apiUrl must be an https address'],
])('the profile { %s } is refused, by its field', (fields, message) => {
  expect(() => parseConfig(readDocument(Buffer.from(`executors: { box: { ${fields} } }`), Error), 'config')).toThrow(
    message,
  );
});

test("a pod asks autoscalers to leave it, and has the profile's metadata beside Slipway's own", () => {
  const fields =
    'metadata: { labels: { team: tools, slipway.host: other }, annotations: { karpenter.sh/do-not-disrupt: "false" } }';
  expect(podFor(profileOf(fields), 'host', 'id').metadata).toMatchObject({
    labels: { team: 'tools', 'slipway.host': 'host' },
    annotations: {
      'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false',
      'karpenter.sh/do-not-disrupt': 'false',
      'slipway.launch': 'id',
    },
  });
});
