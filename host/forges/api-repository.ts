import { isGithubCloud, toHttpRepository, type ForgeRepository } from '../../contract/forge.ts';
import { parseAddress } from '../../contract/repo.ts';
import type { Machine } from '../../system/machine.ts';
import { withoutWorkerVariables } from '../env/filter.ts';

const SSH_STALL_MS = 10_000;

/** The repository that a git address leads to, under the host name that the forge's API and its tokens go by. */
export async function toApiRepository(
  machine: Machine,
  url: string,
  signal: AbortSignal,
): Promise<ForgeRepository | undefined> {
  const repository = toHttpRepository(url);
  if (!repository) return undefined;
  const host = withoutServicePrefix(repository.host);
  if (parseAddress(url)?.scheme !== 'ssh' || host === 'github.com') return { ...repository, host };
  const resolved = withoutServicePrefix(await resolveSshAlias(machine, host, signal));
  // A real host name that SSH maps to an address or a gateway still has its API under that name.
  return {
    ...repository,
    host: isGithubCloud(resolved) || !host.includes('.') || isGithubCloud(host) ? resolved : host,
  };
}

function withoutServicePrefix(host: string): string {
  return host.toLowerCase().replace(/^(?:ssh|www)\.(?=github\.com$)/, '');
}

/** With `-G`, ssh prints its configuration for a host, and connects to nothing. */
async function resolveSshAlias(machine: Machine, alias: string, signal: AbortSignal): Promise<string> {
  const env = withoutWorkerVariables(await machine.env());
  const argv = ['/bin/sh', '-c', `${env.GIT_SSH_COMMAND || 'ssh'} -G -- "$1"`, 'ssh', alias] as const;
  const { stdout } = await machine.run({ argv, env, signal, cwd: '/', stallMs: SSH_STALL_MS });
  return /^hostname (\S+)$/m.exec(stdout)?.[1] ?? alias;
}
