import { once } from 'node:events';
import { readFileSync, statSync } from 'node:fs';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { join } from 'node:path';
import { execa } from 'execa';
import { podFor } from '../host/executors/pod.ts';
import { writeFiles } from '../test/support/git.ts';
import { docker, DOCKER, ENGINES, kubectl, KUBERNETES, sshProfile } from '../test/support/remote.ts';
import { atMost, inTurns, median, spread, timed, type Figure } from './measure.ts';
import { generateRepository } from './repository.ts';
import type { Rig } from './rig.ts';

const ROUND_TRIP_MS = 100;

/** A launch on each remote executor against plain git there, its round trips, and the worker's memory under 1 GB of output. */
export async function remote({ root, forge, slipway, cli, workerMemory }: Rig): Promise<Figure[]> {
  if (!ENGINES || !process.env.KUBECONFIG)
    throw new Error('Run this part as: test/support/sealed --cluster npm run bench -- remote');
  generateRepository(join(root, 'launch.git'), 1000, 1500);
  const repo = `${forge.url}/launch.git`;
  const distance = await startDistance();
  const sandbox = { root, path: () => join(root, crypto.randomUUID()), env: { LC_SANDBOX: 'bench' } } as never;
  const executors = {
    docker: DOCKER,
    kubernetes: KUBERNETES,
    ssh: sshProfile(sandbox),
    far: sshProfile(sandbox, `Port ${distance.port}`, 'HostKeyAlias [127.0.0.1]:2222'),
  };
  writeFiles(root, { 'home/config.yaml': JSON.stringify({ executors }) });
  await cli('up', '--restart');

  const container = docker('run', '--detach', '--interactive', '--network=host', 'full', 'sh');
  const shared = ['-oControlMaster=auto', '-oControlPersist=60', '-S', join(root, 'plain')];
  const script = `cd "$(mktemp -d ${root}/XXXXXX 2>/dev/null || mktemp -d)" && git clone -q ${repo} . && git fetch -q origin refs/pull/1/head && git checkout -q -b pr-1 FETCH_HEAD`;
  /** Starts the pod that a launch of this id would make, and so adopts. */
  const startPod = async (id: string) => {
    const pod = podFor(KUBERNETES, readFileSync(join(root, 'home/host-id'), 'utf8').trim(), id);
    await execa('kubectl', ['create', '--filename=-'], { input: JSON.stringify(pod) });
    kubectl('wait', '--for=condition=Ready', `pod/${pod.metadata.name}`);
    return pod.metadata.name;
  };
  const pod = await startPod('plain');
  const launch = (executor: string) => async () => {
    const id = crypto.randomUUID();
    if (executor === 'kubernetes') await startPod(id);
    const start = performance.now();
    const launched = await slipway.launch({ id, repo, pr: 1, executor, keep: 'never', agent: { command: ['true'] } });
    const ms = performance.now() - start;
    await launched.result();
    return ms;
  };
  const samples = await inTurns(7, {
    plainDocker: () => timed(() => execa('docker', ['exec', container, 'sh', '-c', script])),
    start: () => timed(() => execa`docker run --detach --interactive --init --network=host full sh`),
    docker: launch('docker'),
    plainSsh: () => timed(() => execa('ssh', [...(executors.ssh.options ?? []), ...shared, 'box', script])),
    ssh: launch('ssh'),
    far: launch('far'),
    plainPod: () => timed(() => execa('kubectl', ['exec', pod, '--', 'sh', '-c', script])),
    pod: launch('kubernetes'),
  });
  distance.close();

  const before = await workerMemory();
  let peak = before;
  const sampler = setInterval(() => void workerMemory().then((memory) => (peak = Math.max(peak, memory))), 200);
  const flood = ['sh', '-c', `yes ${'x'.repeat(99)} | head -c 1000000000`];
  const { id } = await (
    await slipway.start({ repo, executor: 'docker', keep: 'never', agent: { command: flood } })
  ).result();
  clearInterval(sampler);
  if (statSync(join(root, 'home/launches', id, 'log.jsonl')).size < 1e9) throw new Error('The log is not whole.');

  const more = (way: keyof typeof samples, ...less: (keyof typeof samples)[]) =>
    less.reduce((rest, other) => rest - median(samples[other]), median(samples[way]));
  return [
    { name: 'Plain git through `docker exec`', value: spread(samples.plainDocker) },
    { name: 'Starting a container', value: spread(samples.start) },
    { name: 'A launch on Docker, with its container', value: spread(samples.docker) },
    atMost('What the launch adds to those two', more('docker', 'plainDocker', 'start'), 1000, 'ms'),
    { name: 'Plain git through `ssh`', value: spread(samples.plainSsh) },
    { name: 'A launch on SSH', value: spread(samples.ssh) },
    atMost('What the launch adds', more('ssh', 'plainSsh'), 1000, 'ms'),
    { name: 'Plain git through `kubectl exec`', value: spread(samples.plainPod) },
    { name: 'A launch on a running pod', value: spread(samples.pod) },
    atMost('What the launch adds', more('pod', 'plainPod'), 1000, 'ms'),
    { name: 'Round trips until the agent runs', value: (more('far', 'ssh') / ROUND_TRIP_MS).toFixed(0) },
    atMost("Growth of the worker with 1 GB of an agent's output", peak - before, 50, 'MB'),
  ];
}

/** The sshd, as if it were far away. */
async function startDistance() {
  const sockets: Socket[] = [];
  const delay = (from: Socket, to: Socket) => {
    sockets.push(from.setNoDelay().on('error', () => to.destroy()));
    from.on('data', (chunk) => setTimeout(() => to.write(chunk), ROUND_TRIP_MS / 2));
  };
  const server = createServer((near) => {
    const far = connect(2222, '127.0.0.1');
    delay(near, far);
    delay(far, near);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => [server.close(), ...sockets.map((socket) => socket.destroy())];
  return { port: (server.address() as AddressInfo).port, close };
}
