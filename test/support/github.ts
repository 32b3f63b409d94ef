import { execFileSync } from 'node:child_process';
import { createPublicKey, generateKeyPairSync, randomUUID, verify } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { startForge } from './forge.ts';
import { sampleRemote } from './git.ts';
import { pageOf, servePulls, type PullsState } from './github-pulls.ts';

export interface Token {
  /** Such as `acme/app`. Absent: every repository. */
  repositories?: string[];
  permissions: Record<string, string>;
  expiresAt: number;
  /** It is refused until then. */
  validFrom?: number;
}

/** One call of the API, with its path as GitHub's description spells it. */
export interface Exchange {
  method: string;
  route: string;
  query: Record<string, string>;
  body: unknown;
  status: number;
  answer: unknown;
}

export type Github = Awaited<ReturnType<typeof startGithub>>;
type Answer = [route: string, status: number, answer: object];

const APP_ID = 4711;
const GRANTED: Record<string, string> = {
  metadata: 'read',
  contents: 'write',
  pull_requests: 'write',
  issues: 'write',
  statuses: 'write',
};

/**
 * A stand-in for a GitHub Enterprise Server whose repositories are all private, and whose one App is installed on those
 * of `acme`. Git is served by the real `git http-backend`.
 */
export async function startGithub(root: string, { hasTls = false } = {}) {
  mkdirSync(root, { recursive: true });
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const privateKeyFile = join(root, 'app.pem');
  writeFileSync(privateKeyFile, privateKey.export({ type: 'pkcs1', format: 'pem' }));
  const certificate = join(root, 'cert.pem');

  const state = {
    tokens: new Map<string, Token>(),
    minted: [] as (Token & { token: string })[],
    lifeMs: 3_600_000,
    /** How long a new token of the App is refused. */
    lagMs: 0,
    /** The answers that the next calls of the API get, in place of their own. */
    outages: [] as { status: number; headers?: Record<string, string>; message?: string }[],
    /** The old names of repositories, with their new ones. A renamed repository's id is its place in this list. */
    renames: [] as [from: string, to: string][],
    /** Called once a call has taken effect. A status that it returns replaces the answer. */
    afterCall: undefined as ((exchange: Exchange) => number | undefined | Promise<number | undefined>) | undefined,
    /** Repositories that anyone may read. */
    open: new Set<string>(),
    /** For a fork that allows edits by maintainers: its base. */
    forks: new Map<string, string>(),
    ...({ pulls: [], reviews: [], statuses: [], ignoresHead: false, refusesLines: false } as PullsState),
    exchanges: [] as Exchange[],
    /** The files of Git LFS, by repository and id. */
    lfs: new Map<string, Buffer>(),
  };

  function tokenOf({ headers: { authorization = '' } }: IncomingMessage): Token | undefined {
    const [kind, value = ''] = authorization.split(' ');
    const token = state.tokens.get(kind === 'Basic' ? atob(value).replace(/^[^:]*:/, '') : value);
    return token && token.expiresAt > Date.now() && (token.validFrom ?? 0) <= Date.now() ? token : undefined;
  }

  const sees = (token: Token | undefined, name: string) =>
    token !== undefined && (token.repositories?.includes(name) ?? true);

  function isApp({ headers: { authorization = '' } }: IncomingMessage): boolean {
    const [header = '', claims = '', signature = ''] = authorization.replace(/^bearer /i, '').split('.');
    const key = createPublicKey(privateKey);
    if (!verify('sha256', Buffer.from(`${header}.${claims}`), key, Buffer.from(signature, 'base64url'))) return false;
    const { iss, iat, exp } = JSON.parse(Buffer.from(claims, 'base64url').toString());
    const now = Date.now() / 1000;
    return String(iss) === String(APP_ID) && iat <= now && now < exp && exp <= now + 600;
  }

  function mint({
    repositories: names,
    repository_ids: ids,
    permissions,
  }: {
    repositories?: string[];
    repository_ids?: number[];
    permissions?: Record<string, string>;
  }): [number, object] {
    const isBeyond = ([name, level]: [string, string]) => GRANTED[name] !== 'write' && GRANTED[name] !== level;
    if (Object.entries(permissions ?? {}).some(isBeyond))
      return [422, { message: 'The permissions requested are not granted to this installation.' }];
    const repositories = names?.map((name) => `acme/${name}`) ?? ids?.map((id) => state.renames[id - 1]?.[1] ?? '');
    if (repositories?.some((name) => !existsSync(join(root, `${name}.git`))))
      return [422, { message: 'There is at least one repository that does not exist or is not accessible.' }];
    const token = `ghs_${randomUUID()}.${randomUUID()}`;
    const made = {
      repositories,
      validFrom: Date.now() + state.lagMs,
      permissions: permissions ?? GRANTED,
      expiresAt: Date.now() + state.lifeMs,
    };
    state.tokens.set(token, made);
    state.minted.push({ ...made, token });
    return [
      201,
      {
        token,
        expires_at: new Date(made.expiresAt).toISOString(),
        permissions: made.permissions,
        repository_selection: 'selected',
      },
    ];
  }

  function api(request: IncomingMessage, path: string, fields: never): Answer {
    const [, repository = '', rest = ''] = /^\/repos\/([^/]+\/[^/]+)(.*)/.exec(path) ?? [];
    const route = repository ? `/repos/{owner}/{repo}${rest}` : path.replace('/1/', '/{installation_id}/');
    const isForApp = rest === '/installation' || path.startsWith('/app');
    if (isForApp ? !isApp(request) : !tokenOf(request)) return [route, 401, { message: 'Bad credentials' }];
    if (path === '/app') return [route, 200, { id: APP_ID }];
    if (path === '/app/installations/1/access_tokens') return [route, ...mint(fields)];
    const isThere =
      existsSync(join(root, `${repository}.git`)) &&
      (isForApp ? repository.startsWith('acme/') : sees(tokenOf(request), repository));
    if (isThere && rest === '/installation') return [route, 200, { id: 1, app_id: APP_ID, permissions: GRANTED }];
    const call = { method: request.method ?? '', repository, rest, fields, forgeUrl: forge.url };
    const served = isThere && servePulls(state, { ...call, permissions: tokenOf(request)?.permissions ?? {} });
    if (served) return [`/repos/{owner}/{repo}${served[0]}`, served[1], served[2]];
    return isThere && rest === '' ? [route, 200, { full_name: repository }] : [route, 404, { message: 'Not Found' }];
  }

  async function serveApi(request: IncomingMessage, response: ServerResponse, { pathname, searchParams }: URL) {
    const sent = (await buffer(request)).toString();
    const [query, body] = [Object.fromEntries(searchParams), sent ? JSON.parse(sent) : undefined];
    const outage = state.outages.shift();
    if (outage) {
      const headers = { 'content-type': 'application/json', ...outage.headers };
      return void response
        .writeHead(outage.status, headers)
        .end(JSON.stringify({ message: outage.message ?? 'Try again' }));
    }
    const path = pathname
      .replace('/api/v3', '')
      .replace(/^\/repositories\/(\d+)/, (_, id) => `/repos/${state.renames[id - 1]?.[1]}`);
    const [route, status, whole] = api(request, path, (body ?? query) as never);
    const { items: answer = whole, nextPage } = Array.isArray(whole) ? pageOf(whole, query) : {};
    const exchange = { method: request.method ?? '', route, query, body, status, answer };
    state.exchanges.push(exchange);
    const replaced = await state.afterCall?.(exchange);
    const link = nextPage && `<${forge.url}${pathname}?page=${nextPage}>; rel="next"`;
    response.writeHead(replaced ?? status, { 'content-type': 'application/json', ...(link && { link }) });
    response.end(JSON.stringify(replaced ? { message: 'Server Error' } : answer));
  }

  /** Git LFS's batch API, with its basic transfers. */
  async function serveLfs(request: IncomingMessage, response: ServerResponse, repository: string, oid: string) {
    const sent = await buffer(request);
    if (request.method === 'PUT') state.lfs.set(`${repository} ${oid}`, sent);
    if (oid !== 'batch')
      return void response.end(request.method === 'GET' ? state.lfs.get(`${repository} ${oid}`) : '');
    const { operation, objects } = JSON.parse(sent.toString()) as { operation: string; objects: { oid: string }[] };
    const href = (id: string) => `${forge.url}/${repository}.git/info/lfs/objects/${id}`;
    const answer = {
      objects: objects.map((object) => ({ ...object, actions: { [operation]: { href: href(object.oid) } } })),
    };
    response.writeHead(200, { 'content-type': 'application/vnd.git-lfs+json' }).end(JSON.stringify(answer));
  }

  /** The status that refuses a git request, if one does. */
  function refusal(request: IncomingMessage, repository: string): number | undefined {
    const token = tokenOf(request);
    const isWrite = request.method === 'PUT' || /git-receive-pack/.test(request.url ?? '');
    const isOpen = state.open.has(repository);
    const reaches = sees(token, repository) || sees(token, state.forks.get(repository) ?? repository);
    if (!isWrite && (isOpen || reaches)) return undefined;
    if (!token) return 401;
    if (!reaches && !isOpen) return 404;
    return reaches && token.permissions.contents === 'write' ? undefined : 403;
  }

  const forge = await startForge(root, {
    tls: hasTls ? makeCertificate(join(root, 'key.pem'), certificate) : undefined,
    intercept(request, response) {
      const isApi = request.url?.startsWith('/api/v3/') ?? false;
      // Git is served under a repository's old name too. The API redirects that name to the repository's id.
      for (const [index, [from, to]] of state.renames.entries()) {
        if (!request.url?.includes(`/${from}`)) continue;
        const location = request.url.replace(`/repos/${from}`, `/repositories/${index + 1}`);
        if (isApi) return Boolean(response.writeHead(301, { location }).end());
        request.url = request.url.replace(from, to);
      }
      const url = new URL(request.url ?? '', 'http://forge');
      const [, repository = '', oid] =
        /^\/([^/]+\/[^/]+?)(?:\.git)?\/(?:info\/lfs\/objects\/(\w+))?/.exec(url.pathname) ?? [];
      const status = isApi ? undefined : refusal(request, repository);
      if (isApi) void serveApi(request, response, url);
      else if (status) response.writeHead(status, { 'www-authenticate': 'Basic realm="forge"' }).end();
      else if (oid) void serveLfs(request, response, repository, oid);
      return isApi || status !== undefined || oid !== undefined;
    },
  });

  let count = 0;
  return Object.assign(forge, {
    state,
    certificate,
    app: { id: String(APP_ID), privateKeyFile },
    /** A token as a person makes one: for every repository, and for good. */
    personalToken(token = `pat_${randomUUID()}`) {
      state.tokens.set(token, { permissions: GRANTED, expiresAt: Infinity });
      return token;
    },
    /** A new sample repository. */
    repository(owner = 'acme') {
      const name = `${owner}/app${++count}`;
      return { ...sampleRemote(join(root, `${name}.git`)), name, url: `${forge.url}/${name}.git` };
    },
  });
}

function makeCertificate(key: string, cert: string) {
  const flags =
    '-x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=forge -addext subjectAltName=IP:127.0.0.1';
  execFileSync('openssl', ['req', ...flags.split(' '), '-keyout', key, '-out', cert], { stdio: 'ignore' });
  return { key: readFileSync(key), cert: readFileSync(cert) };
}
