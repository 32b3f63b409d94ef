import { once } from 'node:events';
import { readFileSync, statSync } from 'node:fs';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { join } from 'node:path';
import { execa } from 'execa';
import { podFor } from '../host/machines/drivers/pod.ts';
import { writeFiles } from '../test/support/git.ts';
import { docker, DOCKER, ENGINES, kubectl, KUBERNETES, sshProfile } from '../test/support/remote.ts';
import { atMost, sampleInterleaved, median, formatSamples, timed, type Figure } from './measure.ts';
import { generateRepository } from './repository.ts';
import type { BenchContext } from './context.ts';

const ROUND_TRIP_MS = 100;

/**
 * Compares a launch on each remote executor with plain git on the same executor. Also measures a launch's network round
 * trips, and the worker's memory while an agent prints 1 GB.
 */
export async function remote({ root, forge, slipway, cli, workerMemory }: BenchContext): Promise<Figure[]> {
  if (!ENGINES || !process.env.KUBECONFIG)
    throw new Error('Run this part as: test/support/sealed --cluster npm run bench -- remote');
  generateRepository(join(root, 'launch.git'), 1000, 1500);
  const repo = `${forge.url}/launch.git`;
  const latencyProxy = await startLatencyProxy();
  const sandbox = { root, path: () => join(root, crypto.randomUUID()), env: { LC_SANDBOX: 'bench' } } as never;
  const executors = {
    docker: DOCKER,
    kubernetes: KUBERNETES,
    ssh: sshProfile(sandbox),
    slowSsh: sshProfile(sandbox, `Port ${latencyProxy.port}`, 'HostKeyAlias [127.0.0.1]:2222'),
  };
  writeFiles(root, { 'home/config.yaml': JSON.stringify({ executors }) });
  await cli('up', '--restart');

  const container = docker('run', '--detach', '--interactive', '--network=host', 'full', 'sh');
  const sharedConnection = ['-oControlMaster=auto', '-oControlPersist=60', '-S', join(root, 'plain')];
  const script = `cd "$(mktemp -d ${root}/XXXXXX 2>/dev/null || mktemp -d)" && git clone -q ${repo} . && git fetch -q origin refs/pull/1/head && git checkout -q -b pr-1 FETCH_HEAD`;
  /** Starts the pod that a launch with this id would create. The launch then reuses it. */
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
  const samples = await sampleInterleaved(7, {
    plainDocker: () => timed(() => execa('docker', ['exec', container, 'sh', '-c', script])),
    start: () => timed(() => execa`docker run --detach --interactive --init --network=host full sh`),
    docker: launch('docker'),
    plainSsh: () => timed(() => execa('ssh', [...(executors.ssh.options ?? []), ...sharedConnection, 'box', script])),
    ssh: launch('ssh'),
    slowSsh: launch('slowSsh'),
    plainPod: () => timed(() => execa('kubectl', ['exec', pod, '--', 'sh', '-c', script])),
    pod: launch('kubernetes'),
  });
  latencyProxy.close();

  const before = await workerMemory();
  let peak = before;
  const sampler = setInterval(() => void workerMemory().then((memory) => (peak = Math.max(peak, memory))), 200);
  const flood = ['sh', '-c', `yes ${'x'.repeat(99)} | head -c 1000000000`];
  const { id } = await (
    await slipway.start({ repo, executor: 'docker', keep: 'never', agent: { command: flood } })
  ).result();
  clearInterval(sampler);
  if (statSync(join(root, 'home/launches', id, 'log.jsonl')).size < 1e9)
    throw new Error('The log is incomplete: it has less than the 1 GB that was printed.');

  const overhead = (variant: keyof typeof samples, ...baselines: (keyof typeof samples)[]) =>
    baselines.reduce((rest, other) => rest - median(samples[other]), median(samples[variant]));
  return [
    { name: 'Plain git through `docker exec`', value: formatSamples(samples.plainDocker) },
    { name: 'Starting a container', value: formatSamples(samples.start) },
    { name: 'A launch on Docker, with its container', value: formatSamples(samples.docker) },
    atMost(
      'Time that the launch adds to plain git and the container start',
      overhead('docker', 'plainDocker', 'start'),
      1000,
      'ms',
    ),
    { name: 'Plain git through `ssh`', value: formatSamples(samples.plainSsh) },
    { name: 'A launch on SSH', value: formatSamples(samples.ssh) },
    atMost('Time that the launch adds on SSH', overhead('ssh', 'plainSsh'), 1000, 'ms'),
    { name: 'Plain git through `kubectl exec`', value: formatSamples(samples.plainPod) },
    { name: 'A launch on a running pod', value: formatSamples(samples.pod) },
    atMost('Time that the launch adds on a pod', overhead('pod', 'plainPod'), 1000, 'ms'),
    { name: 'Round trips until the agent runs', value: (overhead('slowSsh', 'ssh') / ROUND_TRIP_MS).toFixed(0) },
    atMost("Growth of the worker's memory while an agent prints 1 GB", peak - before, 50, 'MB'),
  ];
}

/** A TCP proxy for the test sshd that adds `ROUND_TRIP_MS` to each round trip. */
async function startLatencyProxy() {
  const sockets: Socket[] = [];
  const delay = (from: Socket, to: Socket) => {
    sockets.push(from.setNoDelay().on('error', () => to.destroy()));
    from.on('data', (chunk) => setTimeout(() => to.write(chunk), ROUND_TRIP_MS / 2));
  };
  const server = createServer((client) => {
    const sshd = connect(2222, '127.0.0.1');
    delay(client, sshd);
    delay(sshd, client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => [server.close(), ...sockets.map((socket) => socket.destroy())];
  return { port: (server.address() as AddressInfo).port, close };
}
