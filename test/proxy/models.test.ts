import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { beforeAll, beforeEach, describe, expect, test } from '@jest/globals';
import type { ModelAccess } from '../../proxy/protocol.ts';
import { makeCertificate } from '../support/certificates.ts';
import { events, useServer } from '../support/http.ts';
import { OWN_PORT, startTestProxy } from '../support/proxy.ts';
import { useSandbox } from '../support/sandbox.ts';
import { until } from '../support/wait.ts';

type Proxy = Awaited<ReturnType<typeof startTestProxy>>;

const sandbox = useSandbox();
const [upstream, elsewhere] = [await useServer(), await useServer()];
const KEY = 'the-real-key';
const GEMINI = '/v1beta/models/m:streamGenerateContent?alt=sse';
const routeTo = (url: string) => [{ name: 'r', upstream: url, keys: [{ placeholder: 'stand-in', key: KEY }] }];
const prices = { 'm*': { input: 1, output: 10, cacheRead: 0.1, cacheWrite: 2 }, '*': { input: 500, output: 500 } };
const access = (more: Partial<ModelAccess> = {}) => ({
  models: { routes: routeTo(`${upstream.url}/base`), budget: {}, prices, ...more },
});
const head = (path = '/v1/messages', headers = {}) => ({
  method: 'POST',
  path: `/r${path}`,
  headers: { 'x-api-key': 'stand-in', ...headers },
});
const call = (proxy: Proxy, path?: string, body = {}) =>
  proxy.send(head(path), JSON.stringify({ model: 'm', ...body }));
const start = { type: 'message_start', message: { usage: { input_tokens: 100, output_tokens: 1 } } };
const end = { type: 'message_delta', usage: { input_tokens: null, output_tokens: 7 } };

/** Makes the upstream hold each answer after its first event. */
function holdAnswers(): ServerResponse[] {
  const held: ServerResponse[] = [];
  upstream.answer = (response) => held.push(response) && response.write(events(start));
  return held;
}

async function openStream(proxy: Proxy): Promise<IncomingMessage> {
  const [answer] = await once(proxy.open(head()).end('{"model":"m"}'), 'response');
  await once(answer, 'readable');
  return answer.on('error', () => undefined);
}

let shared: Proxy;
beforeAll(async () => {
  shared = await startTestProxy(sandbox, access());
});
beforeEach(() => {
  upstream.received.length = 0;
  upstream.answer = (response) => response.end(events(start, end));
});

describe('a model call', () => {
  test.each([
    ['x-api-key', ''],
    ['x-goog-api-key', ''],
    ['authorization', 'Bearer '],
  ])('gets the real key in %s, and no header or parameter that could lead elsewhere', async (header, scheme) => {
    const headers = { 'x-api-key': 'own', [header]: `${scheme}stand-in`, host: elsewhere.host, 'openai-project': 'p' };
    const more = { 'anthropic-version': '1', 'accept-encoding': 'zstd' };
    await shared.send(head('/v1/messages?beta=true&key=own', { ...headers, ...more }), '{}');
    expect(upstream.received).toEqual([
      {
        url: '/base/v1/messages?beta=true',
        body: '{}',
        headers: {
          ...{ [header]: scheme + KEY, host: upstream.host, 'anthropic-version': '1', 'accept-encoding': 'identity' },
          ...{ 'content-type': 'application/json', 'content-length': '2', connection: 'close' },
        },
      },
    ]);
  });

  test("works from a client that asks the proxy for the proxy's own address", async () => {
    const { status } = await shared.send({ ...head(), path: `http://127.0.0.1:${OWN_PORT}/r/v1/messages` }, '{}');
    const { socket } = await shared.connect(`127.0.0.1:${OWN_PORT}`);
    socket.write('POST /r/v1/messages HTTP/1.0\r\nx-api-key: stand-in\r\ncontent-length: 2\r\n\r\n{}');
    expect([status, await text(socket)]).toEqual([200, expect.stringContaining('message_delta')]);
  });

  test.each([
    ['another key', head('/v1/messages', { 'x-api-key': 'other' }), 401],
    ['another method', { ...head(), method: 'PUT' }, 403],
    ['an upgrade', head('/responses', { connection: 'upgrade', upgrade: 'websocket' }), 403],
    ...['/v1/files', '/v1/messages/batches', '/v1/messages/../api_keys', '/v1beta/models/..%2fa:generateContent'].map(
      (path) => [path, head(path), 403] as const,
    ),
  ])('is refused with %s', async (_, options, status) => {
    expect([(await shared.send(options, '{}')).status, upstream.received]).toEqual([status, []]);
  });

  const url = 'https://example.test/a';
  test.each([
    { tools: [{ type: 'web_search_20250305', name: 'web_search' }] },
    { tools: [{ type: 'web_fetch_20250910', name: 'web_fetch', input_schema: {} }] },
    { tools: [{ type: 'namespace', tools: [{ type: 'mcp', server_url: url }] }] },
    { tools: [{ type: 'shell', environment: { type: 'container_auto' } }] },
    { tools: [{ functionDeclarations: [], googleSearch: {} }] },
    { tools: { url_context: {} } },
    { input: [{ type: 'additional_tools', tools: [{ type: 'web_search' }] }] },
    { mcp_servers: [{ url }] },
    { web_search_options: {} },
    { background: true },
    { models: ['m:online'] },
    { messages: [{ content: [{ type: 'file', file: { file_data: url } }] }] },
    { model: 'm-search-preview' },
    { messages: [{ content: [{ type: 'tool_result', content: [{ type: 'image', source: { type: 'url', url } }] }] }] },
    { messages: [{ content: [{ type: 'image_url', image_url: { url } }] }] },
    { input: [{ content: [{ type: 'input_file', file_url: url }] }] },
    { contents: [{ parts: [{ file_data: { file_uri: url } }] }] },
  ])('is refused with %j', async (body) => {
    expect([(await call(shared, '/v1/messages', body)).status, upstream.received]).toEqual([400, []]);
  });

  test("passes with the client's own tools, whatever their fields are named", async () => {
    const free = { image_url: url, tools: [{ type: 'web_search' }] };
    const tools = [{ name: 'a', input_schema: free }, { type: 'function' }, { functionDeclarations: [free] }];
    const content = [{ type: 'tool_use', input: free }, { functionCall: { args: free } }, { image_url: 'data:,a' }];
    expect((await call(shared, '/v1/messages', { tools, messages: [{ content }] })).status).toBe(200);
  });

  test('is sent as it was checked, and not at all if it is no JSON object', async () => {
    await shared.send(head(), '{"tools":[{"type":"web_search"}],"tools":[]}');
    for (const body of ['', '[]', '{']) expect((await shared.send(head(), body)).status).toBe(400);
    expect(upstream.received.map(({ body }) => body)).toEqual(['{"tools":[]}']);
  });

  test('is not redirected, and an error does not show the key or cost anything', async () => {
    const before = shared.ledger().spend;
    upstream.answer = (response) => response.writeHead(307, { location: elsewhere.url }).end();
    const redirected = await call(shared);
    upstream.answer = (response) => response.writeHead(401, { 'x-key': KEY }).end(`Wrong key: ${KEY}`);
    const rejected = await call(shared);
    expect([redirected.status, redirected.headers.location, elsewhere.received]).toEqual([502, undefined, []]);
    expect([rejected.status, rejected.body, rejected.headers['x-key']]).toEqual([401, 'Wrong key: ***', undefined]);
    await until(() => shared.ledger().spend.tokens === before.tokens);
  });

  test('passes only while the agent runs, and not after its deadline', async () => {
    const proxy = await startTestProxy(sandbox, {});
    const before = await call(proxy);
    await proxy.configure(access({ until: Date.now() - 1 }));
    expect([before.status, (await call(proxy)).status, upstream.received]).toEqual([403, 403, []]);
  });

  test('cannot hold up the end of the agent, by an unfinished body behind another request or by an upgrade', async () => {
    const proxy = await startTestProxy(sandbox, { ...access(), hosts: [elsewhere.host] });
    upstream.answer = (response) => response.writeHead(101, { connection: 'upgrade', upgrade: 'websocket' }).end();
    expect((await call(proxy)).status).toBe(502);

    elsewhere.answer = () => undefined;
    const { socket } = await proxy.connect(`127.0.0.1:${OWN_PORT}`);
    const unfinished = 'POST /r/v1/messages HTTP/1.1\r\nhost: a\r\nx-api-key: stand-in\r\ncontent-length: 9\r\n\r\n{';
    socket.write(`GET ${elsewhere.url}/ HTTP/1.1\r\nhost: a\r\n\r\n${unfinished}`);
    await until(() => elsewhere.received.length > 0);
    await Promise.all([once(socket.resume(), 'close'), proxy.configure({ hosts: [elsewhere.host], graceMs: 0 })]);
    elsewhere.received.length = 0;
  });

  test('goes over TLS only to a server whose certificate the worker trusts', async () => {
    const { certFile, keyFile } = makeCertificate(sandbox.path());
    const tls = { cert: readFileSync(certFile), key: readFileSync(keyFile) };
    const server = createServer(tls, (request, response) =>
      response.end(events({ key: request.headers['x-api-key'] })),
    );
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const policy = access({ routes: routeTo(`https://127.0.0.1:${(server.address() as AddressInfo).port}`) });
    const trusting = await startTestProxy(sandbox, policy, { NODE_EXTRA_CA_CERTS: certFile });
    const other = await startTestProxy(sandbox, policy);
    const answers = [await call(trusting), await call(trusting), await call(other)];
    server.close().closeAllConnections();
    expect(answers).toMatchObject([{ body: events({ key: KEY }) }, { status: 200 }, { status: 502 }]);
    expect(other.ledger().spend.tokens).toBe(0);
  });
});

describe('usage', () => {
  const anthropic = { input_tokens: 60, cache_read_input_tokens: 30, cache_creation_input_tokens: 10 };
  const responses = { input_tokens: 100, input_tokens_details: { cached_tokens: 40 }, output_tokens: 7 };
  const chat = { prompt_tokens: 100, prompt_tokens_details: { cached_tokens: 40 }, completion_tokens: 7 };
  const gemini = (candidatesTokenCount: number, finishReason?: string) => ({
    candidates: [{ finishReason }],
    usageMetadata: { promptTokenCount: 100, cachedContentTokenCount: 40, candidatesTokenCount, thoughtsTokenCount: 2 },
  });
  const json = JSON.stringify;

  test.each([
    ['/v1/messages', 'streamed', events({ type: 'message_start', message: { usage: anthropic } }, end), 153],
    ['/v1/messages', 'whole', json({ usage: { ...anthropic, output_tokens: 7 } }), 153],
    ['/responses', 'streamed', events({ type: 'response.incomplete', response: { usage: responses } }), 134],
    ['/responses', 'whole', json({ usage: responses }, null, 2), 134],
    ['/chat/completions', 'streamed', `${events({ usage: null }, { usage: chat })}data: [DONE]\n\n`, 134],
    ['/chat/completions', 'whole', json({ usage: chat }), 134],
    [GEMINI, 'streamed', events(gemini(1), gemini(5, 'STOP')).replaceAll('\n', '\r\n'), 134],
    [GEMINI.replace(/\?.*/, ''), 'as an array', json([gemini(1), gemini(5, 'STOP')]), 134],
    ['/v1beta/models/m:generateContent', 'whole', json(gemini(5, 'STOP')), 134],
  ])('of %s is counted and priced, %s', async (path, _, answer, microdollars) => {
    upstream.answer = async (response) => {
      for (const piece of answer.match(/[^]{1,40}/g) ?? []) await new Promise((sent) => response.write(piece, sent));
      response.end();
    };
    const before = shared.ledger().spend;
    expect((await call(shared, path)).body).toBe(answer);
    const { tokens, usd } = shared.ledger().spend;
    expect([tokens - before.tokens, Math.round((usd - before.usd) * 1e6)]).toEqual([107, microdollars]);
  });

  test('is asked for in a chat stream, even if the client says no', async () => {
    await call(shared, '/chat/completions', { stream: true, stream_options: { include_usage: false } });
    expect(JSON.parse(upstream.received[0]?.body ?? '').stream_options).toEqual({ include_usage: true });
  });

  test('is counted in full for a call that the client abandons', async () => {
    const [proxy, held] = [await startTestProxy(sandbox, access()), holdAnswers()];
    const answer = await openStream(proxy);
    await once(answer.socket.destroy(), 'close');
    const closing = proxy.configure({});
    await call(proxy);
    held[0]?.end(events(end));
    await closing;
    expect(proxy.ledger().spend.tokens).toBe(107);
  });

  test('is estimated from the text where the answer has none, or outlasts the grace time', async () => {
    const proxy = await startTestProxy(sandbox, access());
    upstream.answer = (response) => response.end(events({ choices: [{ delta: { content: 'x'.repeat(400) } }] }));
    await proxy.send(head('/chat/completions'), json({ a: 'x'.repeat(32) }));
    expect(proxy.ledger().spend.tokens).toBe(110);
    holdAnswers();
    await openStream(proxy);
    await proxy.configure({ graceMs: 0 });
    expect(proxy.ledger().spend.tokens).toBe(211);
  });

  test('is kept by the successor of a killed proxy, with the call that was in flight', async () => {
    const proxy = await startTestProxy(sandbox, access({ budget: { tokens: 208 } }));
    await call(proxy);
    holdAnswers();
    await openStream(proxy);
    await proxy.killAndReplace();
    expect([(await call(proxy)).status, proxy.ledger().spend.tokens]).toEqual([402, 208]);
  });
});

describe('a budget', () => {
  test.each([[{ tokens: 200 }], [{ usd: 0.0003 }]])('of %j refuses calls once it is used up', async (budget) => {
    const proxy = await startTestProxy(sandbox, access({ budget }));
    const usedUp = proxy.awaitBudget().then(() => upstream.received.length);
    const statuses = [(await call(proxy)).status, (await call(proxy)).status, (await call(proxy)).status];
    expect([statuses, await usedUp]).toEqual([[200, 200, 402], 2]);
    await proxy.configure({});
    expect((await call(proxy)).status).toBe(402);
  });

  test('is overshot by at most four calls', async () => {
    const [proxy, held] = [await startTestProxy(sandbox, access({ budget: { tokens: 1 } })), holdAnswers()];
    const calls = Array.from({ length: 10 }, () => call(proxy));
    await until(() => held.length >= 4);
    // This is answered after the ten have arrived.
    await proxy.send({ path: '/' });
    upstream.answer = (response) => response.end(events(start, end));
    for (const response of held) response.end(events(end));
    const statuses = (await Promise.all(calls)).map(({ status }) => status).sort();
    expect([statuses, proxy.ledger().spend.tokens]).toEqual([[...Array(4).fill(200), ...Array(6).fill(402)], 428]);
  });

  test('in dollars refuses a model that has no price', async () => {
    const proxy = await startTestProxy(sandbox, access({ budget: { usd: 1 }, prices: { m: prices['m*'] } }));
    const { status, body } = await call(proxy, '/v1/messages', { model: 'm2' });
    expect([status, body, upstream.received]).toEqual([400, expect.stringContaining('lack the model \\"m2'), []]);
  });
});
