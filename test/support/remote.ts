import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { DockerProfile, SshProfile } from '../../contract/profile.ts';
import { readText } from '../../system/files.ts';
import type { Sandbox } from './sandbox.ts';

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
    [...lines, 'Host *', ...usual, `SetEnv HOME="${home}" LC_SANDBOX=${sandbox.env.LC_SANDBOX}`].join('\n'),
  );
  return { type: 'ssh', host: 'box', options: ['-F', file], path: [dirname(process.execPath)] };
}

/**
 * The profiles of the shared suites, which look at workspaces, files and processes from outside. So a container sees the
 * sandbox and the host's processes, but not the worker's data, its user's or the remotes.
 */
export function sharedProfiles(sandbox: Sandbox) {
  const { root, home, env } = sandbox;
  const [ssh, first] = [sshProfile(sandbox), sandbox.remoteBin];
  const hidden = [home.root, env.HOME, sandbox.remotes].map((folder) => `--tmpfs=${folder}`);
  const options = ['--pid=host', `--env=LC_SANDBOX=${env.LC_SANDBOX}`, ...hidden];
  return {
    docker: { ...DOCKER, root: join(root, 'in docker'), mounts: [`${root}:${root}`], path: [first], options },
    ssh: { ...ssh, path: [first, ...(ssh.path ?? [])] },
  };
}
