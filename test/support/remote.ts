import { execFileSync } from 'node:child_process';
import { chmodSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { DockerProfile, KubernetesProfile, SshProfile } from '../../contract/profile.ts';
import { readText } from '../../system/files.ts';
import { liveProcesses } from '../../system/process-table.ts';
import type { Sandbox } from './sandbox.ts';
import { startSprites } from './sprites.ts';

/** Set under test/support/sealed, which has a Docker engine and an sshd. */
export const ENGINES = process.env.TEST_ENGINES;

export const docker = (...args: string[]) => execFileSync('docker', args, { encoding: 'utf8', stdio: 'pipe' }).trim();

/** The containers of a sandbox's worker, or of one of its launches. */
export async function containersOf({ home }: Sandbox, id?: string): Promise<string[]> {
  const labels = [`host=${(await readText(home.hostId))?.trim()}`, ...(id ? [`launch=${id}`] : [])];
  return docker('ps', '-aq', ...labels.map((label) => `--filter=label=slipway.${label}`))
    .split('\n')
    .filter(Boolean);
}

export const kubectl = (...args: string[]) => execFileSync('kubectl', args, { encoding: 'utf8', stdio: 'pipe' }).trim();

export async function podsOf({ home }: Sandbox, id?: string): Promise<string[]> {
  const { items } = JSON.parse(
    kubectl('get', 'pods', `-lslipway.host=${(await readText(home.hostId))?.trim()}`, '-ojson'),
  );
  return items.flatMap(({ metadata }) =>
    metadata.annotations['slipway.launch'] === (id ?? metadata.annotations['slipway.launch']) ? metadata.name : [],
  );
}

/** Kills the `docker`, `ssh` and `kubectl` processes that `parentPid` has started, and returns their number. */
export function killTransports(parentPid: number): number {
  const isTransport = (pid: number) => /^(?:docker|ssh|kubectl)\0/.test(readFileSync(`/proc/${pid}/cmdline`, 'utf8'));
  const transports = liveProcesses().filter(({ pid, parent }) => parent === parentPid && isTransport(pid));
  for (const { pid } of transports) process.kill(pid, 'SIGKILL');
  return transports.length;
}

/** Under the Role in the docs. The cluster has no pod network. */
export const KUBERNETES: KubernetesProfile = {
  type: 'kubernetes',
  context: 'slipway',
  namespace: 'agents',
  image: 'full:1',
  pod: { hostNetwork: true },
};

/** A container that shares nothing with the host but loopback. */
export const DOCKER: DockerProfile = { type: 'docker', image: 'full', network: 'host' };

/** The host `box`, by a configuration file with these lines first. Its HOME is in the sandbox. */
export function sshProfile(sandbox: Sandbox, ...lines: string[]): SshProfile {
  const [file, home] = [sandbox.path('ssh-config'), join(sandbox.root, 'remote user')];
  mkdirSync(home, { recursive: true });
  const usual = [
    'HostName 127.0.0.1',
    'Port 2222',
    `IdentityFile ${ENGINES}/user`,
    `UserKnownHostsFile ${ENGINES}/known_hosts`,
  ];
  writeFileSync(
    file,
    [...lines, 'Host *', ...usual, `SetEnv TEST_HOME="${home}" LC_SANDBOX=${sandbox.env.LC_SANDBOX}`].join('\n'),
  );
  return { type: 'ssh', host: 'box', options: ['-F', file], path: [dirname(process.execPath)] };
}

/**
 * The profiles of the shared suites, which look at workspaces, files and processes from outside. So a container sees the
 * sandbox and the host's processes, but not the worker's data, its user's or the remotes.
 */
export async function startSharedExecutors(sandbox: Sandbox) {
  const { root, home, env, remoteBin } = sandbox;
  const hidden = [home.root, env.HOME, sandbox.remotes];
  const options = ['--pid=host', `--env=LC_SANDBOX=${env.LC_SANDBOX}`, ...hidden.map((folder) => `--tmpfs=${folder}`)];
  const mounts = [`${root}:${root}`];
  const inside = { root: join(root, 'over there'), path: [remoteBin] };
  const volumeMounts = [root, ...hidden].map((mountPath, at) => ({ name: `v${at}`, mountPath }));
  const volumes = volumeMounts.map(({ name }, at) => ({
    name,
    ...(at === 0 ? { hostPath: { path: root } } : { emptyDir: {} }),
  }));
  const container = { name: 'agent', volumeMounts, env: [{ name: 'LC_SANDBOX', value: env.LC_SANDBOX }] };
  const [ssh, sprites] = [sshProfile(sandbox), await startSprites(...options, `--volume=${mounts[0]}`)];
  env.SHARED_SPRITES_TOKEN = sprites.token;
  // Under a worker that is root, a launch in the sandbox executor is another user.
  chmodSync(root, 0o777);
  return {
    profiles: {
      sandbox: { type: 'sandbox', write: [root], path: [remoteBin] },
      docker: { ...DOCKER, ...inside, mounts, options },
      ssh: { ...ssh, path: [remoteBin, ...(ssh.path ?? [])] },
      kubernetes: {
        ...KUBERNETES,
        ...inside,
        pod: { hostNetwork: true, hostPID: true, volumes, containers: [container] },
      },
      sprites: { type: 'sprites', tokenEnv: 'SHARED_SPRITES_TOKEN', apiUrl: sprites.apiUrl, ...inside },
    },
    sprites,
    async close() {
      const [containers, pods] = [
        ENGINES ? await containersOf(sandbox) : [],
        env.KUBECONFIG ? await podsOf(sandbox) : [],
      ];
      if (containers.length > 0) docker('rm', '--force', ...containers);
      if (pods.length > 0) kubectl('delete', 'pod', '--force', '--wait=false', ...pods);
      await sprites.close();
    },
  };
}
