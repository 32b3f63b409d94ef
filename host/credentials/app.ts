import { createPrivateKey } from 'node:crypto';
import type { CredentialSource } from '../../contract/config.ts';
import type { ForgeRepository } from '../../contract/forge.ts';
import { describeApiError, githubApi, nameOf, statusOf } from './github.ts';
import { readTextFile } from './tokens.ts';

export type Rights = 'read' | 'write';

type Permissions = Record<string, string>;

/** What a launch on its own branch may do: push, work on pull requests, and read what it takes to mend one. */
const WORKING: Permissions = {
  contents: 'write',
  pull_requests: 'write',
  issues: 'read',
  checks: 'read',
  statuses: 'read',
  actions: 'read',
};

export class NotInstalled extends Error {}

export async function readPrivateKey(path: string): Promise<string> {
  const text = await readTextFile(path);
  try {
    const key = createPrivateKey(text);
    if (key.asymmetricKeyType === 'rsa') return key.export({ type: 'pkcs8', format: 'pem' }).toString();
  } catch {
    // OpenSSL's reason helps nobody.
  }
  throw new Error(`is not an RSA private key in PEM form, as GitHub makes them: ${path}.`);
}

/** GitHub's API as the App itself. The key is read each time, so that it can be replaced. */
async function logInAsApp(source: CredentialSource, forge: Pick<ForgeRepository, 'scheme' | 'host'>) {
  const { id = '', privateKeyFile = '' } = source.app ?? {};
  const privateKey = await readPrivateKey(privateKeyFile).catch((error: unknown) => {
    throw new Error(`its key ${describeApiError(error)}`);
  });
  const { createAppAuth } = await import('@octokit/auth-app');
  const request = await githubApi(forge, source);
  const auth = createAppAuth({ appId: /^\d+$/.test(id) ? Number(id) : id, privateKey, request });
  return { auth, request: request.defaults({ request: { hook: auth.hook.bind(auth) } }) };
}

/** Throws unless GitHub accepts the App's id and key. */
export async function tryApp(source: CredentialSource): Promise<void> {
  await (await logInAsApp(source, { scheme: 'https', host: source.host })).request('GET /app');
}

/** A token of the App's that is good for this one repository, with no more rights than are needed. */
export async function mintToken(source: CredentialSource, repository: ForgeRepository, rights: Rights) {
  const working = source.app?.permissions ?? WORKING;
  try {
    const { owner, repo } = nameOf(repository);
    const { auth, request } = await logInAsApp(source, repository);
    const { data: installation } = await request('GET /repos/{owner}/{repo}/installation', { owner, repo });
    const { token, expiresAt } = await auth({
      type: 'installation',
      installationId: installation.id,
      repositoryNames: [repo],
      permissions: within(installation.permissions, rights === 'read' ? { contents: 'read' } : working),
    });
    return { token, expiresAt: Date.parse(expiresAt) };
  } catch (error) {
    if (statusOf(error) === 404)
      throw new NotInstalled(`is not installed on ${repository.path}, or that does not exist.`);
    throw new Error(`gave no token: ${describeApiError(error).replace(/\.?$/, '.')}`, { cause: error });
  }
}

/** GitHub refuses to make a token with a right that the App lacks, and gives all rights to one that names none. */
function within(granted: Permissions, wanted: Permissions): Permissions {
  const levels = Object.entries(wanted).flatMap(([name, level]) =>
    name in granted ? [[name, granted[name] === 'read' ? 'read' : level] as const] : [],
  );
  return { metadata: 'read', ...Object.fromEntries(levels) };
}
