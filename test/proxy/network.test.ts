import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import { text } from 'node:stream/consumers';
import { describe, expect, test } from '@jest/globals';
import { formatHost, isCovered, parseHost } from '../../contract/hosts.ts';
import { admit } from '../../proxy/network/admit.ts';
import { builtFile } from '../../system/package.ts';
import { useServer } from '../support/http.ts';
import { startTestProxy } from '../support/proxy.ts';
import { useSandbox } from '../support/sandbox.ts';
import { until } from '../support/wait.ts';

const sandbox = useSandbox();
const [listed, unlisted, parent] = [await useServer(), await useServer(), await useServer()];
const getThrough = (socket: Socket) => {
  socket.write('GET / HTTP/1.0\r\n\r\n');
  return text(socket);
};

describe('a list of hosts', () => {
  test.each([
    ['Example.COM.', 'example.com'],
    ['example.com:443', 'example.com'],
    ['*.example.com:8443', '*.example.com:8443'],
    ['bücher.example', 'xn--bcher-kva.example'],
    ['0x7f.1:80', '127.0.0.1:80'],
    ['[0:0::1]:80', '[::1]:80'],
  ])('reads %s as %s', (given, expected) => {
    expect(formatHost(parseHost(given) ?? { name: '' })).toBe(expected);
  });

  test.each(['', '*', 'https://example.com', 'example.com/a', 'a.*.com', 'a..com', 'a:0', 'a:70000', 'a b', 'u@a'])(
    'cannot have %j',
    (given) => expect(parseHost(given)).toBeUndefined(),
  );

  test.each([
    ['example.com', 'example.com:80', true],
    ['example.com', 'example.com:22', false],
    ['example.com:22', 'example.com:443', false],
    ['example.com', 'a.example.com:443', false],
    ['*.example.com', 'a.b.example.com:443', true],
    ['*.example.com', 'example.com:443', false],
    ['*.example.com', 'badexample.com:443', false],
    ['*.example.com', '*.a.example.com', true],
    ['example.com:443', 'example.com', false],
  ])('with %s covers %s: %s', (pattern, host, expected) => {
    expect(isCovered(parseHost(host) ?? { name: '' }, [pattern])).toBe(expected);
  });
});

// The resolver is scripted, and nothing connects to its answers.
describe('a listed name', () => {
  const host = { name: 'a.test', port: 443 };
  const admitAt = (addresses: string[], hosts: string[] = [], forgeHosts: string[] = []) =>
    admit({ hosts: ['a.test', ...hosts], forgeHosts }, host, async () =>
      addresses.map((address) => ({ address, family: address.includes(':') ? 6 : 4 })),
    ).then((target) => target.addresses?.map(({ address }) => address));

  test.each([
    ...['127.0.0.1', '0.0.0.0', '10.1.2.3', '172.31.0.1', '192.168.0.1', '169.254.1.1', '100.64.0.1'],
    ...['::1', '::', 'fe80::1', 'fd00::1', '::ffff:127.0.0.1', '64:ff9b::a00:1'],
  ])('is refused at %s', async (address) => {
    await expect(admitAt([address])).rejects.toMatchObject({ status: 403, host: 'a.test' });
  });

  test('is reached only at its public addresses', async () => {
    expect(await admitAt(['10.0.0.1', '203.0.113.1', '2001:db8::1'])).toEqual(['203.0.113.1', '2001:db8::1']);
  });

  test('may be private if that address and port are listed, or if it is the forge', async () => {
    await expect(admitAt(['10.0.0.1'], ['10.0.0.1', '10.0.0.1:80'])).rejects.toMatchObject({ needs: ['10.0.0.1:443'] });
    expect(await admitAt(['10.0.0.1'], ['10.0.0.1:443'])).toEqual(['10.0.0.1']);
    expect(await admitAt(['10.0.0.1'], [], ['a.test:443'])).toEqual(['10.0.0.1']);
  });

  test('is resolved once, and no other name is resolved at all', async () => {
    const asked: string[] = [];
    const resolve = async (name: string) => [{ address: `203.0.113.${asked.push(name)}`, family: 4 }];
    const lists = { hosts: ['a.test'], forgeHosts: [] };
    await admit(lists, host, resolve);
    await expect(admit(lists, { name: 'data.b.test', port: 443 }, resolve)).rejects.toMatchObject({ status: 403 });
    expect(asked).toEqual(['a.test']);
  });
});

test('passes requests and tunnels to a listed host, refuses the others, and records each of those once', async () => {
  const proxy = await startTestProxy(sandbox, { hosts: [listed.host, `localhost:${unlisted.port}`] });
  const headers = { host: 'other.test', 'proxy-authorization': 'x', 'x-mine': 'kept' };
  expect(await proxy.send({ method: 'PUT', path: `${listed.url}/a?b`, headers }, 'sent')).toMatchObject({
    body: 'canary',
  });
  expect(listed.received.at(-1)).toMatchObject({
    url: '/a?b',
    body: 'sent',
    headers: { host: listed.host, 'x-mine': 'kept' },
  });
  expect(listed.received.at(-1)?.headers).not.toHaveProperty('proxy-authorization');
  expect(await getThrough((await proxy.connect(listed.host)).socket)).toContain('canary');

  expect(await proxy.send({ path: unlisted.url })).toMatchObject({
    status: 403,
    body: expect.stringContaining(`--allow-host ${unlisted.host}`),
  });
  for (const host of [unlisted.host, `localhost:${unlisted.port}`])
    expect((await proxy.connect(host)).status).toBe(403);
  expect([proxy.denied(), unlisted.received]).toEqual([[unlisted.host, `localhost:${unlisted.port}`], []]);

  for (let port = 1; port < 60; port++) await proxy.connect(`unlisted.test:${port}`);
  expect(proxy.denied()).toHaveLength(50);
});

test('ends an open tunnel when its host leaves the list, and survives requests that make no sense', async () => {
  const proxy = await startTestProxy(sandbox, { hosts: [listed.host, unlisted.host] });
  const [kept, cut] = [await proxy.connect(listed.host), await proxy.connect(unlisted.host)];
  await Promise.all([once(cut.socket.resume(), 'close'), proxy.configure({ hosts: [listed.host] })]);
  for (const authority of ['no-port', '*.test:80', 'a:99999'])
    expect((await proxy.connect(authority)).status).toBe(400);
  for (const path of ['ftp://a.test/', 'https://a.test/', '*']) expect((await proxy.send({ path })).status).toBe(400);
  expect(await getThrough(kept.socket)).toContain('canary');
});

test("goes through the worker's own proxy, with its login", async () => {
  const tunnels: unknown[] = [];
  parent.server.on('connect', ({ url, headers }, socket) => {
    tunnels.push([url, headers['proxy-authorization']]);
    socket.end('HTTP/1.1 200 OK\r\n\r\nfrom the parent');
  });
  const address = `http://me:p%40ss@${parent.host}`;
  const login = `Basic ${btoa('me:p@ss')}`;
  // These are addresses, so no name is resolved. Only the parent is contacted.
  const env = { HTTP_PROXY: address, HTTPS_PROXY: address };
  const proxy = await startTestProxy(sandbox, { hosts: ['203.0.113.1', listed.host] }, env);
  await proxy.send({ path: 'http://203.0.113.1/a' });
  (await proxy.connect('203.0.113.1:443')).socket.destroy();
  await proxy.send({ path: listed.url });
  expect((await proxy.connect('203.0.113.2:443')).status).toBe(403);
  expect(tunnels).toEqual([['203.0.113.1:443', login]]);
  expect(parent.received).toMatchObject([{ url: 'http://203.0.113.1/a', headers: { 'proxy-authorization': login } }]);
});

test("a forwarder over a shell's stdio passes connections on, and the proxy survives resets and the forwarder's death", async () => {
  const forwarder = readFileSync(builtFile('#forwarder'), 'utf8');
  const entrance = { argv: ['/bin/sh'] as [string], env: sandbox.env, path: [], forwarder, port: 0 };
  const { port, killForwarder } = await startTestProxy(sandbox, { hosts: [listed.host] }, {}, entrance);
  const reset = () => {
    const socket = connect(port, '127.0.0.1', () => socket.resetAndDestroy());
    return once(socket, 'close');
  };
  for (let round = 0; round < 20; round++) await Promise.all(Array.from({ length: 50 }, reset));
  const get = () => {
    const socket = connect(port, '127.0.0.1');
    socket.write(`GET ${listed.url}/ HTTP/1.0\r\n\r\n`);
    return text(socket).catch(() => '');
  };
  expect(await get()).toContain('canary');
  for (let kills = 0; kills < 4; kills++) {
    await once(
      connect(port, '127.0.0.1').on('error', () => undefined),
      'connect',
    );
    await killForwarder();
    await until(async () => (await get()).includes('canary'), 30_000);
  }
});
