import { createPrivateKey } from 'node:crypto';
import type { CredentialSource } from '../../contract/config.ts';
import { urlOf, type ForgeRepository } from '../../contract/forge.ts';
import type { Environment } from '../../system/home.ts';
import { describeApiError, githubApi, nameOf, statusOf } from './github.ts';
import { awaitAcceptance } from './new-token.ts';
import { readTextFile } from './tokens.ts';

/** `status` is for the worker's own calls. No launch gets it, or an agent could mark its own work as checked. */
export type Rights = 'read' | 'write' | 'status';

type Permissions = Record<string, string>;

/** The permissions for a launch on its own branch: to push, to work on pull requests, and to read issues and CI. */
const WRITE_PERMISSIONS: Permissions = {
  contents: 'write',
  pull_requests: 'write',
  issues: 'read',
  checks: 'read',
  statuses: 'read',
  actions: 'read',
};

export class AppNotInstalledError extends Error {}

export async function readPrivateKey(path: string): Promise<string> {
  const text = await readTextFile(path);
  try {
    const key = createPrivateKey(text);
    if (key.asymmetricKeyType === 'rsa') return key.export({ type: 'pkcs8', format: 'pem' }).toString();
  } catch {
    // OpenSSL's error message is not useful, so the one below replaces it.
  }
  throw new Error(`is not an RSA private key in PEM form, as GitHub makes them: ${path}.`);
}

/** A GitHub API client authenticated as the App. The key is read each time, so that it can be rotated. */
async function logInAsApp(source: CredentialSource, forge: Pick<ForgeRepository, 'scheme' | 'host'>, env: Environment) {
  const { id = '', privateKeyFile = '' } = source.app ?? {};
  const privateKey = await readPrivateKey(privateKeyFile).catch((error: unknown) => {
    throw new Error(`its key ${describeApiError(error)}`);
  });
  const { createAppAuth } = await import('@octokit/auth-app');
  const request = await githubApi(forge, source, env);
  const auth = createAppAuth({ appId: /^\d+$/.test(id) ? Number(id) : id, privateKey, request });
  return { auth, request: request.defaults({ request: { hook: auth.hook.bind(auth) } }) };
}

/** Throws unless GitHub accepts the App's id and key. */
export async function checkApp(source: CredentialSource, env: Environment): Promise<void> {
  await (await logInAsApp(source, { scheme: 'https', host: source.host }, env)).request('GET /app');
}

/** Creates an installation token for this one repository, with only the permissions that `rights` needs. */
export async function mintToken(
  source: CredentialSource,
  repository: ForgeRepository,
  rights: Rights,
  env: Environment,
) {
  const wanted = {
    read: { contents: 'read' },
    write: source.app?.permissions ?? WRITE_PERMISSIONS,
    status: { statuses: 'write' },
  };
  try {
    const { owner, repo } = nameOf(repository);
    const { auth, request } = await logInAsApp(source, repository, env);
    const { data: installation, url } = await request('GET /repos/{owner}/{repo}/installation', { owner, repo });
    // GitHub redirects a renamed repository's old name to its id, and gives no token for that name.
    const renamedId = /\/repositories\/(\d+)\/installation$/.exec(url)?.[1];
    const permissions = limitPermissions(installation.permissions, wanted[rights]);
    const { token, expiresAt } = await auth({
      type: 'installation',
      installationId: installation.id,
      ...(renamedId === undefined ? { repositoryNames: [repo] } : { repositoryIds: [Number(renamedId)] }),
      permissions,
    });
    const api = { url: url.replace(/\/installation$/, ''), authorization: `Bearer ${token}` };
    const git = {
      url: `${urlOf(repository)}.git/info/refs?service=git-upload-pack`,
      authorization: `Basic ${btoa(`${source.username}:${token}`)}`,
    };
    await awaitAcceptance(env, 'contents' in permissions ? [api, git] : [api]);
    return { token, expiresAt: Date.parse(expiresAt) };
  } catch (error) {
    if (statusOf(error) === 404)
      throw new AppNotInstalledError(`is not installed on ${repository.path}, or that does not exist.`);
    throw new Error(`gave no token: ${describeApiError(error).replace(/\.?$/, '.')}`, { cause: error });
  }
}

/**
 * Limits `wanted` to what the App was granted, since GitHub rejects a request for more. `metadata` is always included,
 * since GitHub gives every permission to a token that requests none.
 */
function limitPermissions(granted: Permissions, wanted: Permissions): Permissions {
  const levels = Object.entries(wanted).flatMap(([name, level]) =>
    name in granted ? [[name, granted[name] === 'read' ? 'read' : level] as const] : [],
  );
  return { metadata: 'read', ...Object.fromEntries(levels) };
}
