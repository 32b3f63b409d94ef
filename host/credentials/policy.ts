import { join } from 'node:path';
import type { CredentialHelperPaths } from '../../agentctl/protocol.ts';
import type { Config } from '../../contract/config.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import { parseForgeUrl, urlOf, type ForgeRepository } from '../../contract/forge.ts';
import { remoteSettingsOf } from '../../contract/profile.ts';
import type { Machine } from '../../system/machine.ts';
import type { ConfigEntry } from '../env/git-config.ts';
import type { WorkerSettings } from '../env/worker-settings.ts';
import type { GitTools } from '../git/git.ts';
import type { RunState } from '../records/run-state.ts';
import type { Report } from '../runtime/report.ts';
import type { GitAuth } from './git-auth.ts';
import { inheritedAuth } from './inherit.ts';
import { managedAuth } from './managed.ts';
import { readRequestedSecrets } from './secrets.ts';
import { describeSource, noSource, sourceFor, type TokenSources } from './sources.ts';
import { readStaticToken, staticTokenAuth, staticTokenVariable } from './static-token.ts';

export interface AuthDependencies extends WorkerSettings {
  tokens: TokenSources;
  /** The worker's host. */
  machine: Machine;
}

/** Chooses how a run logs in. `installHelpers` installs the credential helper on the machine that will use it. */
export function chooseGitAuth(
  { config, env, tokens, machine }: AuthDependencies,
  state: RunState,
  installHelpers: () => Promise<CredentialHelperPaths>,
): GitAuth {
  const inherited = inheritedAuth(machine, tokens);
  const variable = staticTokenVariable(state);
  if (variable !== undefined) return staticTokenAuth(inherited, env, variable, state.request);
  const origin = state.record.origin ?? state.request.repo;
  return isManaged(config, state, origin) ? managedAuth({ config, tokens, origin, installHelpers }) : inherited;
}

/**
 * Records the run's origin and credential mode, so that a later change of configuration cannot alter them. Fails early,
 * before the clone, if the credentials or secrets cannot work.
 */
export async function recordCredentialMode(
  settings: WorkerSettings,
  run: GitTools & { state: RunState; report: Report },
  foundOrigin: string | undefined,
): Promise<void> {
  const { state, report } = run;
  const { request } = state;
  const origin = state.record.origin ?? foundOrigin ?? request.repo;
  const credentials = isManaged(settings.config, state, origin) ? 'managed' : 'inherit';
  await state.update((record, runRecord) => {
    record.origin ??= foundOrigin;
    runRecord.credentials = credentials;
  });
  report.add({ credentials });

  readRequestedSecrets(settings, [...request.secrets, ...request.setupSecrets]);
  const variable = staticTokenVariable(state);
  if (variable !== undefined) readStaticToken(settings.env, variable, request);
  if (credentials === 'inherit' && request.access === 'read')
    throw cannotLimit('the launch does not use managed credentials');
  if (credentials === 'inherit') return;

  const repository = parseForgeUrl(origin);
  if (!repository) {
    throw new LaunchFailure('AUTH_FAILED', `Managed credentials are for an https address, and origin is ${origin}.`, {
      hint: "Use the repository's https address, or --credentials inherit.",
    });
  }
  const source = sourceFor(settings.config, repository);
  if (!source) throw noSource(repository.host);
  if (request.access === 'read' && (source.app ?? source.tokenCommand) === undefined)
    throw cannotLimit(`${describeSource(source)} has one token for reading and writing`);
  for (const login of await findOverridingLogins(run, repository))
    report.warn(`${login} has a login for ${repository.host}, which git uses in place of managed tokens. Remove it.`);
}

function cannotLimit(reason: string): LaunchFailure {
  return new LaunchFailure('AUTH_FAILED', `Access cannot be limited to reading: ${reason}.`, {
    field: 'access',
    hint: "`access: read` needs a source for origin's host with `app` or `tokenCommand`, under the worker's `credentials`.",
  });
}

/**
 * Whether the run uses managed credentials. The recorded mode takes precedence over the request's. The default is
 * `managed` where the worker has a source for origin's host.
 */
function isManaged(config: Config, { record, runRecord, request }: RunState, origin: string): boolean {
  const mode = runRecord.credentials ?? request.credentials;
  if (mode !== undefined) return mode === 'managed';
  const repository = parseForgeUrl(origin);
  const hasStaticToken = remoteSettingsOf(record.remote?.profile).gitTokenEnv !== undefined;
  return !hasStaticToken && repository !== undefined && sourceFor(config, repository) !== undefined;
}

/** Git sends these logins before it asks any credential helper, and it has no setting that turns ~/.netrc off. */
async function findOverridingLogins({ machine, git }: GitTools, repository: ForgeRepository): Promise<string[]> {
  const netrc = await machine.read(join((await machine.env()).HOME ?? '/', '.netrc')).catch(() => undefined);
  const hosts = [...(netrc ?? '').matchAll(/(?:^|\s)(?:machine\s+(\S+)|default\s)/g)].map(([, host]) =>
    host?.toLowerCase(),
  );
  const isLogin = ([key, value]: ConfigEntry) => key === 'http.extraheader' && /^authorization:/i.test(value);
  const logins = {
    '~/.netrc': hosts.some((host) => host === undefined || host === repository.host.replace(/:\d+$/, '')),
    'http.extraHeader': (await git.httpSettings(urlOf(repository))).some(isLogin),
  };
  return Object.entries(logins).flatMap(([name, isSet]) => (isSet ? [name] : []));
}
