import { once } from 'node:events';
import { createServer, request as forward } from 'node:http';
import type { AddressInfo } from 'node:net';
import { basename, dirname } from 'node:path';
import { afterEach, describe, expect, test } from '@jest/globals';
import { fetchThroughProxy } from '../../host/credentials/forge-fetch.ts';
import { findWorkerLogin } from '../../host/credentials/worker-login.ts';
import { toApiRepository } from '../../host/forges/api-repository.ts';
import { localMachine } from '../../system/local-machine.ts';
import { launchThatRan } from '../support/checkouts.ts';
import { startForge } from '../support/forge.ts';
import { writeFiles } from '../support/git.ts';
import { useManagedInProcessSite } from '../support/managed.ts';
import { writeProgram } from '../support/programs.ts';

const { site, github } = useManagedInProcessSite();
const { signal } = new AbortController();
afterEach(() => void Object.assign(github().state, { lagMs: 0, outages: [], ignoresHead: false }));

describe('a token of a GitHub App', () => {
  test('is waited for while GitHub refuses it', async () => {
    github().state.lagMs = 2000;
    expect((await site.run({ repo: github().repository().url })).failure).toBeUndefined();
  });

  test('is asked for again after a 502, and after a rate limit once that allows', async () => {
    github().state.outages = [{ status: 502 }, { status: 403, headers: { 'retry-after': '1' } }];
    expect((await site.run({ repo: github().repository().url })).failure).toBeUndefined();
  });

  test.each([
    [{ status: 403, headers: { 'retry-after': '3600' } }, 'FORGE_UNAVAILABLE'],
    [{ status: 403, message: 'You have exceeded a secondary rate limit.' }, 'FORGE_UNAVAILABLE'],
    [{ status: 502 }, 'FORGE_UNAVAILABLE'],
    [{ status: 403, message: 'This installation has been suspended' }, 'AUTH_FAILED'],
  ])('that always gets %j fails the launch with %s', async (outage, code) => {
    github().state.outages = Array.from({ length: 100 }, () => outage);
    expect((await site.run({ repo: github().repository().url })).failure).toMatchObject({
      code,
      message: expect.stringContaining(String(outage.status)),
    });
  });

  test('is given for a repository under its old name', async () => {
    const remote = github().repository();
    github().state.renames.push(['acme/former', remote.name]);
    const { failure, head } = await site.run({ repo: `${github().url}/acme/former.git` });
    expect([failure, head, github().state.minted.at(-1)?.repositories]).toEqual([
      undefined,
      remote.main,
      [remote.name],
    ]);
  });
});

describe('--open-pr', () => {
  test("takes no other branch's pull request from a list", async () => {
    const repo = github().repository().url;
    const [first, second] = [await launchThatRan(site, { repo }), await launchThatRan(site, { repo })];
    github().state.ignoresHead = true;
    const pushes = [
      await first.push({ openPr: true }),
      await second.push({ openPr: true }),
      await second.push({ openPr: true }),
    ];
    expect(pushes.map(({ pullRequest }) => [pullRequest?.number, pullRequest?.isNew])).toEqual([
      [100, true],
      [101, true],
      [101, false],
    ]);
  });

  test("pushes nothing to a host that lacks GitHub's API", async () => {
    const remote = site.remote();
    const forge = await startForge(site.root);
    const launch = await launchThatRan(site, {
      repo: `${forge.url}/${basename(dirname(remote.path))}/${basename(remote.path)}`,
    });
    await expect(launch.push({ openPr: true }).finally(forge.close)).rejects.toMatchObject({
      code: 'PUSH_REFUSED',
      message: expect.stringContaining("does not have GitHub's API"),
    });
    expect(remote.git('branch', '--list', 'slipway/*')).toBe('');
  });

  test.each([
    ['github.com', '', 'cloud'],
    ['acme.ghe.com', '', 'cloud'],
    ['git.example.com', 'git.example.com', 'enterprise'],
    ['gitlab.example.com', 'git.example.com', 'AUTH_FAILED'],
    ['gitlab.example.com', '', 'AUTH_FAILED'],
  ])('for %s, with GH_HOST=%s, has the token: %s', async (host, GH_HOST, expected) => {
    // As the real one does, this gh gives the enterprise token for any host.
    const bin = dirname(writeProgram(site.path(), 'gh', 'echo $GH_ENTERPRISE_TOKEN'));
    const env = {
      PATH: `${bin}:${process.env.PATH}`,
      HOME: site.path(),
      GIT_CONFIG_NOSYSTEM: '1',
      GH_HOST,
      GH_TOKEN: 'cloud',
      GH_ENTERPRISE_TOKEN: 'enterprise',
    };
    const login = findWorkerLogin(localMachine(env), { scheme: 'https', host, path: 'acme/app' }, signal);
    expect(await login.catch(({ code }) => code)).toBe(expected);
  });

  test.each([
    ['git@work:acme/app.git', 'github.com'],
    ['git@github.com-work:acme/app.git', 'github.com'],
    ['ssh://git@ssh.github.com:443/acme/app.git', 'github.com'],
    ['https://www.github.com/acme/app', 'github.com'],
    ['git@office:acme/app.git', 'git.example.com'],
    ['git@git.example.com:acme/app.git', 'git.example.com'],
  ])('takes %s for a repository on %s', async (url, host) => {
    const names = {
      work: 'github.com',
      'github.com-work': 'ssh.github.com',
      office: 'git.example.com',
      'git.example.com': '192.0.2.1',
    };
    writeFiles(site.root, {
      ssh: Object.entries(names)
        .map(([alias, name]) => `Host ${alias}\nHostName ${name}\n`)
        .join(''),
    });
    const machine = localMachine({ PATH: process.env.PATH, GIT_SSH_COMMAND: `ssh -F ${site.root}/ssh` });
    expect(await toApiRepository(machine, url, signal)).toEqual({ scheme: 'https', host, path: 'acme/app' });
  });
});

test.each([
  ['http_proxy', '', true],
  ['all_proxy', 'example.com', true],
  ['http_proxy', 'example.com, 127.0.0.1', false],
  ['http_proxy', '*', false],
  ['HTTP_PROXY', '', false],
  ['https_proxy', '', false],
])('with %s set, and no_proxy=%s, a call over HTTP goes through the proxy: %s', async (name, no_proxy, isProxied) => {
  const seen: unknown[] = [];
  const proxy = createServer((request, response) => {
    seen.push(request.url);
    request.pipe(forward(request.url ?? '', (answer) => answer.pipe(response.writeHead(answer.statusCode ?? 502))));
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  const env = { [name]: `127.0.0.1:${(proxy.address() as AddressInfo).port}`, no_proxy };
  const url = `${github().url}/api/v3/repos/acme/app`;
  const { status } = await fetchThroughProxy(env, url, {}).finally(() => proxy.close().closeAllConnections());
  expect([status, seen]).toEqual([401, isProxied ? [url] : []]);
});

test('a SOCKS proxy does not fail a call', async () => {
  const env = { ALL_PROXY: 'socks5h://127.0.0.1:1' };
  expect((await fetchThroughProxy(env, `${github().url}/api/v3/repos/acme/app`, {})).status).toBe(401);
});
