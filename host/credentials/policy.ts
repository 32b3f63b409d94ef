import { join } from 'node:path';
import { invalidRequest, LaunchFailure } from '../../contract/failure.ts';
import { onForge, urlOf, type ForgeRepository } from '../../contract/forge.ts';
import type { RequestChanges } from '../../contract/request.ts';
import { spellingHint } from '../../contract/spelling.ts';
import { quoted } from '../../contract/text.ts';
import type { Environment } from '../../system/home.ts';
import type { Host } from '../host.ts';
import type { Run } from '../context/run-context.ts';
import type { ConfigEntry } from '../env/git-config.ts';
import { plainTokenOf } from './static-token.ts';
import { describeSource, noSource, sourceFor } from './sources.ts';
import { RESTART_HINT } from './tokens.ts';

/** Whether the run's git gets its tokens from the broker. Once it is recorded, a new configuration does not change it. */
export function isManaged({ host, own, record, request }: Run, origin = record.origin): boolean {
  const repository = onForge(origin ?? request.repo);
  const hasPlainToken = record.remote?.profile.gitTokenEnv !== undefined;
  if (hasPlainToken && own.credentials === undefined) return request.credentials === 'managed';
  const byDefault = repository && sourceFor(host.config, repository) ? 'managed' : 'inherit';
  return (own.credentials ?? request.credentials ?? byDefault) === 'managed';
}

/** The source of the run's own tokens, in words. */
export function nameSource({ host, record, request }: Run): string {
  const repository = onForge(record.origin ?? request.repo);
  const source = repository && sourceFor(host.config, repository);
  return source ? describeSource(source) : 'the worker';
}

/** Records how the run gets credentials, or fails it before it has cost any time. `origin` is the remote's address. */
export async function settlePolicy(run: Run, origin: string | undefined): Promise<void> {
  const credentials = isManaged(run, run.record.origin ?? origin) ? 'managed' : 'inherit';
  await run.update((record, own) => {
    record.origin ??= origin;
    own.credentials = credentials;
  });
  run.found({ credentials });
  secretsOf(run);
  plainTokenOf(run);
  if (credentials === 'inherit') return;
  const address = run.record.origin ?? run.request.repo;
  const repository = onForge(address);
  if (!repository) {
    throw new LaunchFailure('AUTH_FAILED', `Managed credentials are for an https address, and origin is ${address}.`, {
      hint: "Use the repository's https address, or --credentials inherit.",
    });
  }
  if (!sourceFor(run.host.config, repository)) throw noSource(repository.host);
  await warnOfOtherLogins(run, repository);
}

/** Git sends these before it asks any helper, and has no setting that turns ~/.netrc off. */
async function warnOfOtherLogins(run: Run, repository: ForgeRepository): Promise<void> {
  const { machine, git } = run;
  const netrc = await machine.read(join((await machine.env()).HOME ?? '/', '.netrc')).catch(() => undefined);
  const hosts = [...(netrc ?? '').matchAll(/(?:^|\s)(?:machine\s+(\S+)|default\s)/g)].map(([, host]) =>
    host?.toLowerCase(),
  );
  const isLogin = ([key, value]: ConfigEntry) => key === 'http.extraheader' && /^authorization:/i.test(value);
  const logins = {
    '~/.netrc': hosts.some((host) => host === undefined || host === repository.host.replace(/:\d+$/, '')),
    'http.extraHeader': (await git.httpSettings(urlOf(repository))).some(isLogin),
  };
  for (const [name, isSet] of Object.entries(logins)) {
    if (isSet)
      run.warn(`${name} has a login for ${repository.host}, which git uses in place of managed tokens. Remove it.`);
  }
}

export function requireAllowedSecrets({ config }: Host, { secrets = [] }: RequestChanges): void {
  const name = secrets.find((secret) => !config.secrets.includes(secret));
  if (name === undefined) return;
  const known = config.secrets.length > 0 ? `${spellingHint(name, config.secrets)} ` : '';
  throw invalidRequest(
    'secrets',
    `${quoted(name)} is not one that this worker allows.`,
    `${known}\`secrets\` in the worker's configuration lists them.`,
  );
}

/** The values of the secrets that the request names. */
export function secretsOf({ host, request }: Run): Environment {
  return Object.fromEntries(
    request.secrets.map((name) => {
      const value = host.config.secrets.includes(name) ? host.env[name] : undefined;
      if (value) return [name, value];
      const problem = host.config.secrets.includes(name)
        ? 'is not set for the worker'
        : 'is no longer one that the worker allows';
      throw new LaunchFailure('AUTH_FAILED', `The secret ${name} ${problem}.`, { hint: RESTART_HINT });
    }),
  );
}
