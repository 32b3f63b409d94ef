import { generateKeyPairSync } from 'node:crypto';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { parseConfig } from '../../contract/config.ts';
import { checkCredentials } from '../../host/credentials/check.ts';
import { openTokenSources, type Grant } from '../../host/credentials/sources.ts';
import { localMachine } from '../../system/local-machine.ts';
import { startGithub, type Github } from '../support/github.ts';
import { useManagedSite } from '../support/managed.ts';
import { linesOf } from '../support/wait.ts';

const { site, github, hostHelperCalls } = useManagedSite({
  config: ({ host }) => ({ credentials: [{ host, tokenFile }] }),
});
const tokenFile: string = site.path('token');

const grant = (host: string, path = 'acme/app', scheme: 'http' | 'https' = 'http'): Grant => ({
  repository: { scheme, host, path },
  rights: 'read',
});
const open = (source: object, env = {}) =>
  openTokenSources(parseConfig({ credentials: [source] }, 'config'), localMachine({}), { ...site.env, ...env });
const tokenFrom = async (source: object, env = {}) =>
  (await open({ host: 'localhost', ...source }, env).credentialFor(grant('localhost'))).token;

describe('a launch', () => {
  test('reads a token file anew at each use, however it was saved', async () => {
    writeFileSync(tokenFile, Buffer.from(`\uFEFF${github().personalToken()}\r\n`, 'utf16le'));
    const launch = await site.slipway.launch({ repo: github().repository().url, agent: { command: ['sleep', '600'] } });
    github().state.tokens.clear();
    writeFileSync(tokenFile, github().personalToken());
    expect(await launch.exec(['git', 'fetch'])).toMatchObject({ exitCode: 0 });
    await launch.stop();
  });

  test.each([
    ['wrong', 'a-wrong-secret', undefined, 'refused the token from the file'],
    ['wrong, in prepare,', 'a-wrong-secret', 'git clone {{repository.clone_url}} .', 'refused the token from the file'],
    ['missing', undefined, undefined, 'cannot be read'],
  ])('with a %s token fails with the source and the host, and not the secret', async (_, token, prepare, problem) => {
    if (token) writeFileSync(tokenFile, token);
    else rmSync(tokenFile, { force: true });
    const { failure } = await site.run({ repo: github().repository().url, base: 'main', prepare });
    expect(failure).toMatchObject({ code: 'AUTH_FAILED', step: 'clone' });
    for (const part of [problem, tokenFile, github().host]) expect(failure?.message).toContain(part);
    expect([JSON.stringify(failure).includes('a-wrong-secret'), hostHelperCalls()]).toEqual([false, 0]);
  });

  test.each([
    ['https://other.example.com/acme/app', 'no source for other.example.com'],
    ['git@other.example.com:acme/app', 'for an https address'],
  ])('that asks for managed credentials on %s fails before its clone', async (repo, problem) => {
    const { failure } = await site.run({ repo, credentials: 'managed' });
    expect(failure).toMatchObject({
      code: 'AUTH_FAILED',
      step: 'provision',
      message: expect.stringContaining(problem),
    });
  });

  test('doctor tries the source', async () => {
    rmSync(tokenFile, { force: true });
    const { value } = await site.json(['doctor']);
    expect(value.checks).toContainEqual(
      expect.objectContaining({ name: 'credentials', status: 'failed', detail: expect.stringContaining(tokenFile) }),
    );
  });
});

describe('a variable or a command', () => {
  test('gives its token, and a command is told what it is for', async () => {
    expect(await tokenFrom({ tokenEnv: 'T' }, { T: ' one\n' })).toBe('one');
    expect(await tokenFrom({ tokenCommand: 'echo "$SLIPWAY_HOST/$SLIPWAY_REPOSITORY/$SLIPWAY_RIGHTS"' })).toBe(
      'localhost/acme/app/read',
    );
    expect(await tokenFrom({ tokenCommand: ['echo', '$literal'] })).toBe('$literal');
  });

  test('runs once for callers that ask at once, and again for the next', async () => {
    const runs = site.path();
    const sources = open({ host: 'localhost', tokenCommand: `echo run >>'${runs}'; echo token` });
    await Promise.all([1, 2, 3].map(() => sources.credentialFor(grant('localhost'))));
    await sources.credentialFor(grant('localhost'));
    expect(linesOf(runs)).toHaveLength(2);
  });

  test.each([
    [{ tokenEnv: 'ABSENT' }, 'The variable ABSENT (the source for localhost) is not set'],
    [{ tokenCommand: 'echo the-secret; echo the-secret >&2; exit 3' }, 'failed (3)'],
    [{ tokenCommand: ['/absent'] }, 'could not be started'],
    [{ tokenCommand: 'true' }, 'holds no token'],
    [{ tokenCommand: 'echo the-secret; echo quit=0' }, 'on one line'],
  ])('%j fails', async (source, problem) => {
    const failure = await tokenFrom(source).catch((error) => error);
    expect(failure).toMatchObject({ code: 'AUTH_FAILED', message: expect.stringContaining(problem) });
    expect(failure.message).not.toContain('the-secret');
  });

  test('is not sent over plain HTTP, but for loopback', async () => {
    const sources = open({ host: 'git.example.com', tokenEnv: 'T' }, { T: 'token' });
    await expect(sources.credentialFor(grant('git.example.com'))).rejects.toThrow('not sent over plain HTTP');
    expect(await sources.credentialFor(grant('git.example.com', 'a/b', 'https'))).toMatchObject({ token: 'token' });
  });
});

describe('a GitHub App', () => {
  let server: Github;
  beforeAll(async () => void (server = await startGithub(site.path('github'))));
  afterAll(() => server.close());

  test('mints one token for 100 callers, and a new one once the forge has refused it', async () => {
    const sources = open({ host: server.host, app: server.app });
    const wanted = grant(server.host, server.repository().name);
    const [first] = await Promise.all(Array.from({ length: 100 }, () => sources.credentialFor(wanted)));
    expect([await sources.credentialFor(wanted), server.state.minted.length]).toEqual([first, 1]);
    sources.forget(first?.token ?? '');
    expect(await sources.credentialFor(wanted)).not.toEqual(first);
  });

  test('takes its API from apiUrl, its rights from permissions, and a key that Windows saved', async () => {
    const privateKeyFile = site.path();
    writeFileSync(privateKeyFile, `\uFEFF${readFileSync(server.app.privateKeyFile, 'utf8').replaceAll('\n', '\r\n')}`);
    const app = { id: 4711, privateKeyFile, permissions: { contents: 'write', workflows: 'write' } };
    const sources = open({ host: 'localhost', apiUrl: `${server.url}/api/v3/`, app });
    await sources.credentialFor({ ...grant('localhost', server.repository().name), rights: 'write' });
    expect(server.state.minted.at(-1)?.permissions).toEqual({ contents: 'write', metadata: 'read' });
  });

  test('with a wrong key, or where it is not installed, says so', async () => {
    const privateKeyFile = site.path();
    writeFileSync(
      privateKeyFile,
      generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ type: 'pkcs8', format: 'pem' }),
    );
    const ask = (app: object, owner: string) =>
      open({ host: server.host, app }).credentialFor(grant(server.host, server.repository(owner).name));
    await expect(ask({ id: 4711, privateKeyFile }, 'acme')).rejects.toThrow(
      `The GitHub App 4711 (the source for ${server.host}) gave no token: GitHub answered 401`,
    );
    await expect(ask(server.app, 'other')).rejects.toThrow('is not installed on other/');
  });
});

test.each([
  [{ credentials: [{ host: 'https://github.com', tokenEnv: 'T' }] }, 'credentials.0.host must be a host name'],
  [{ credentials: [{ host: 'a' }] }, 'credentials.0 must have exactly one of'],
  [{ credentials: [{ host: 'a', tokenEnv: 'T', tokenFile: '/t' }] }, 'credentials.0 must have exactly one of'],
  [{ credentials: [{ host: 'a', tokenenv: 'T' }] }, 'credentials.0.tokenenv is not a field. Did you mean "tokenEnv"?'],
  [{ credentials: [{ host: 'a', tokenEnv: 'T', apiUrl: 'http://a/api' }] }, 'credentials.0.apiUrl must be an https'],
  [{ credentials: ['a', 'A:443'].map((host) => ({ host, tokenEnv: 'T' })) }, 'credentials.1.host has a source already'],
  [
    { credentials: [{ host: 'a', app: { id: 1, privateKeyFile: '/absent' } }] },
    'credentials.0.app.privateKeyFile cannot be read',
  ],
  [
    { credentials: [{ host: 'a', app: { id: 1, privateKeyFile: '/dev/null' } }] },
    'privateKeyFile is not an RSA private key',
  ],
  [{ secrets: ['NPM-TOKEN'] }, 'secrets.0 is not a variable name'],
  [{ owners: { alice: { tokenEnv: 'ABSENT' } } }, 'owners.alice.tokenEnv is not set'],
  [{ owners: { alice: { tokenEnv: 'T' } } }, 'owners.alice.tokenEnv holds fewer than 16'],
  [{ owners: { alice: { tokenEnv: 'LONG' }, bob: { tokenEnv: 'LONG' } } }, "owners.bob.tokenEnv holds another owner's"],
])('the configuration %j is refused by its field', async (config, problem) => {
  const check = async () =>
    checkCredentials(parseConfig(config, 'config'), { T: 'short', LONG: 'x'.repeat(16) }, 'config');
  const { code, message, hint } = await check().catch((error) => error);
  expect([code, `${message} ${hint}`]).toEqual(['INVALID_CONFIG', expect.stringContaining(problem)]);
});
