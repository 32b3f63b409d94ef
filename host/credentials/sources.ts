import type { Credential } from '../../agentctl/protocol.ts';
import type { Config, CredentialSource } from '../../contract/config.ts';
import { LaunchFailure, messageOf } from '../../contract/failure.ts';
import { isSafeForTokens, normalizeHost, urlOf, type ForgeRepository } from '../../contract/forge.ts';
import type { Environment } from '../../system/home.ts';
import type { Machine } from '../../system/machine.ts';
import { FORGE_HINT, SOURCE_HINT } from '../git/refusal.ts';
import { AppNotInstalledError, mintToken, type Rights } from './app.ts';
import { isForgeUnavailable } from './github.ts';
import { readToken, runTokenCommand } from './tokens.ts';

/** Permission to get tokens for one repository. */
export interface Grant {
  repository: ForgeRepository;
  rights: Rights;
  /**
   * For a fork: its base repository. If the App is not installed on the fork, the base's token may still have access.
   */
  base?: ForgeRepository;
}

export type TokenSources = ReturnType<typeof openTokenSources>;

interface Token {
  token: string;
  /** The token is reused until this time. */
  reuseUntil: number;
}

/** A token is not reused this close to its expiry, so that it does not expire during a git command. */
const EXPIRY_MARGIN_MS = 10 * 60_000;
const MAX_MASKED_TOKENS = 200;

export function sourceFor({ credentials }: Config, { scheme, host }: ForgeRepository): CredentialSource | undefined {
  return credentials.find((source) => normalizeHost(source.host, scheme) === host);
}

/** The source of a repository's tokens, for messages. */
export function describeSourceOf(config: Config, repository: ForgeRepository | undefined): string {
  const source = repository && sourceFor(config, repository);
  return source ? describeSource(source) : 'the worker';
}

export function describeSource({ app, tokenEnv, tokenFile, host }: CredentialSource): string {
  const kind = app
    ? `GitHub App ${app.id}`
    : tokenEnv
      ? `variable ${tokenEnv}`
      : tokenFile
        ? `file ${tokenFile}`
        : 'tokenCommand';
  return `the ${kind} (the source for ${host})`;
}

/** Gets tokens from the configured sources. They are kept in memory only. `env` is the worker's own. */
export function openTokenSources(config: Config, machine: Machine, env: Environment) {
  const cache = new Map<string, Token>();
  const pending = new Map<string, Promise<Token>>();
  const maskedTokens = new Set<string>();

  async function fetchToken(source: CredentialSource, { repository, rights }: Grant): Promise<Token> {
    const { app, tokenCommand } = source;
    if (app) {
      const { token, expiresAt } = await mintToken(source, repository, rights, env);
      return { token, reuseUntil: expiresAt - Math.min(EXPIRY_MARGIN_MS, (expiresAt - Date.now()) / 2) };
    }
    const commandEnv = {
      ...env,
      SLIPWAY_HOST: repository.host,
      SLIPWAY_REPOSITORY: repository.path,
      SLIPWAY_RIGHTS: rights === 'read' ? 'read' : 'write',
    };
    const token = await (tokenCommand === undefined
      ? readToken(source, env)
      : runTokenCommand(tokenCommand, machine, commandEnv));
    return { token, reuseUntil: 0 };
  }

  /** Returns a cached token or gets a new one. Concurrent calls for the same grant share one request. */
  async function tokenFor(source: CredentialSource, grant: Grant): Promise<string> {
    const key = `${urlOf(grant.repository).toLowerCase()} ${grant.rights}`;
    for (const [other, { reuseUntil }] of cache) if (reuseUntil <= Date.now()) cache.delete(other);
    const cached = cache.get(key);
    if (cached) return cached.token;
    const work = pending.get(key) ?? fetchToken(source, grant).finally(() => pending.delete(key));
    pending.set(key, work);
    const fresh = await work;
    cache.set(key, fresh);
    addMaskedToken(fresh.token);
    return fresh.token;
  }

  function addMaskedToken(token: string): void {
    maskedTokens.delete(token);
    maskedTokens.add(token);
    for (const oldest of maskedTokens) if (maskedTokens.size > MAX_MASKED_TOKENS) maskedTokens.delete(oldest);
  }

  async function credentialFor(grant: Grant): Promise<Credential> {
    const { repository, rights, base } = grant;
    const { host } = repository;
    const source = sourceFor(config, repository);
    if (!source) throw noSource(host);
    if (!isSafeForTokens(urlOf(repository))) {
      const message = `A token from ${describeSource(source)} is not sent over plain HTTP.`;
      throw new LaunchFailure('AUTH_FAILED', message, { hint: "Use the repository's https address." });
    }
    try {
      return { host, username: source.username, token: await tokenFor(source, grant) };
    } catch (error) {
      if (error instanceof AppNotInstalledError && base?.host === host)
        return credentialFor({ repository: base, rights });
      const message = `${describeSource(source).replace('the', 'The')} ${messageOf(error)}`;
      if (isForgeUnavailable((error as Error).cause))
        throw new LaunchFailure('FORGE_UNAVAILABLE', message, { hint: FORGE_HINT });
      throw new LaunchFailure('AUTH_FAILED', message, { hint: SOURCE_HINT });
    }
  }

  return {
    credentialFor,
    /** Drops a token that the forge has rejected from the cache, so that the next caller gets a new token. */
    forget(token: string) {
      for (const [key, cached] of cache) if (cached.token === token) cache.delete(key);
    },
    /** Adds a token to those that are masked in output. */
    addMaskedToken,
    /** The most recent tokens, which are masked in output. */
    tokensToMask: () => [...maskedTokens],
  };
}

export function noSource(host: string): LaunchFailure {
  return new LaunchFailure('AUTH_FAILED', `Credentials are managed, and the worker has no source for ${host}.`, {
    hint: "Add one under `credentials` in the worker's configuration, or use --credentials inherit.",
  });
}
