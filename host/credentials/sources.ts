import type { Credential } from '../../agentctl/protocol.ts';
import type { Config, CredentialSource } from '../../contract/config.ts';
import { LaunchFailure, messageOf } from '../../contract/failure.ts';
import { isSafeForTokens, plainHost, urlOf, type ForgeRepository } from '../../contract/forge.ts';
import type { Environment } from '../../system/home.ts';
import type { Machine } from '../../system/machine.ts';
import { SOURCE_HINT } from '../git/failure.ts';
import { mintToken, NotInstalled, type Rights } from './app.ts';
import { readToken, runTokenCommand } from './tokens.ts';

/** The right to tokens for one repository. */
export interface Grant {
  repository: ForgeRepository;
  rights: Rights;
  /** For a fork: its base, whose App may reach it without being installed there. */
  base?: ForgeRepository;
}

export type TokenSources = ReturnType<typeof openTokenSources>;

interface Token {
  token: string;
  /** Until then it is given out again. */
  goodUntil: number;
}

/** A git command must not outlive the token that it has just been given. */
const MARGIN_MS = 10 * 60_000;
const MOST_REMEMBERED = 200;

export function sourceFor({ credentials }: Config, { scheme, host }: ForgeRepository): CredentialSource | undefined {
  return credentials.find((source) => plainHost(source.host, scheme) === host);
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
  const minted = new Map<string, Token>();
  const underWay = new Map<string, Promise<Token>>();
  const seen = new Set<string>();

  async function obtain(source: CredentialSource, { repository, rights }: Grant): Promise<Token> {
    const { app, tokenCommand } = source;
    if (app) {
      const { token, expiresAt } = await mintToken(source, repository, rights);
      return { token, goodUntil: expiresAt - Math.min(MARGIN_MS, (expiresAt - Date.now()) / 2) };
    }
    const asking = {
      ...env,
      SLIPWAY_HOST: repository.host,
      SLIPWAY_REPOSITORY: repository.path,
      SLIPWAY_RIGHTS: rights,
    };
    const token = await (tokenCommand === undefined
      ? readToken(source, env)
      : runTokenCommand(tokenCommand, machine, asking));
    return { token, goodUntil: 0 };
  }

  /** Launches that ask at once share one answer. */
  async function tokenFor(source: CredentialSource, grant: Grant): Promise<string> {
    const key = `${urlOf(grant.repository).toLowerCase()} ${grant.rights}`;
    for (const [other, { goodUntil }] of minted) if (goodUntil <= Date.now()) minted.delete(other);
    const kept = minted.get(key);
    if (kept) return kept.token;
    const work = underWay.get(key) ?? obtain(source, grant).finally(() => underWay.delete(key));
    underWay.set(key, work);
    const fresh = await work;
    minted.set(key, fresh);
    remember(fresh.token);
    return fresh.token;
  }

  function remember(token: string): void {
    seen.delete(token);
    seen.add(token);
    for (const oldest of seen) if (seen.size > MOST_REMEMBERED) seen.delete(oldest);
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
      if (error instanceof NotInstalled && base?.host === host) return credentialFor({ repository: base, rights });
      const message = `${describeSource(source).replace('the', 'The')} ${messageOf(error)}`;
      throw new LaunchFailure('AUTH_FAILED', message, { hint: SOURCE_HINT });
    }
  }

  return {
    credentialFor,
    /** The forge has refused this token, so the next caller gets a new one. */
    forget(token: string) {
      for (const [key, kept] of minted) if (kept.token === token) minted.delete(key);
    },
    /** Has a token masked from now on. */
    remember,
    /** The latest tokens, to be masked. */
    seen: () => [...seen],
  };
}

export function noSource(host: string): LaunchFailure {
  return new LaunchFailure('AUTH_FAILED', `Credentials are managed, and the worker has no source for ${host}.`, {
    hint: "Add one under `credentials` in the worker's configuration, or use --credentials inherit.",
  });
}
