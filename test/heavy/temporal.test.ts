import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http2 from 'node:http2';
import type { AddressInfo } from 'node:net';
import { afterAll, describe, expect, test } from '@jest/globals';
import { execa } from 'execa';
import { makeCertificate } from '../support/certificates.ts';
import { sh, useSite } from '../support/site.ts';

describe("a server that is reached by Temporal's standard variables", () => {
  const site = useSite({ hasWorker: false });
  const closers: (() => unknown)[] = [];
  afterAll(() => closers.forEach((close) => close()));

  /** The development server has no TLS, so this stands before it, and asks for a certificate or a key. */
  async function startFront(options: http2.SecureServerOptions, apiKey?: string): Promise<string> {
    const back = http2.connect(`http://${site.env.TEMPORAL_ADDRESS}`).on('error', () => undefined);
    const front = http2.createSecureServer(options).on('stream', (stream: http2.ServerHttp2Stream, headers) => {
      stream.on('error', () => undefined);
      if (apiKey !== undefined && headers.authorization !== `Bearer ${apiKey}`) {
        const refusal = { 'content-type': 'application/grpc', 'grpc-status': 16, 'grpc-message': 'Wrong key' };
        return stream.respond(refusal, { endStream: true });
      }
      const call = stream.pipe(back.request({ ...headers, ':scheme': 'http' })).on('error', () => stream.destroy());
      let trailers = {};
      call.on('trailers', (given) => (trailers = given));
      call.on('response', (answer) => {
        if (stream.destroyed) return;
        const isAll = 'grpc-status' in answer;
        stream.respond(answer, { endStream: isAll, waitForTrailers: !isAll });
        if (!isAll) call.pipe(stream);
      });
      stream.on('wantTrailers', () => stream.sendTrailers(trailers)).on('close', () => call.destroy());
    });
    front.on('session', (session) => closers.push(() => session.destroy()));
    closers.push(() => [front.close(), back.destroy()]);
    await once(front.listen(0, '127.0.0.1'), 'listening');
    return `127.0.0.1:${(front.address() as AddressInfo).port}`;
  }

  test.each(['mTLS', 'TLS and an API key'])('takes a worker and a client with %s, and nobody without', async (way) => {
    const [server, client] = [makeCertificate(site.path()), makeCertificate(site.path())];
    const isMutual = way === 'mTLS';
    const options = { cert: readFileSync(server.certFile), key: readFileSync(server.keyFile) };
    const asksForCertificate = { requestCert: true, rejectUnauthorized: true, ca: readFileSync(client.certFile) };
    const trusting = {
      TEMPORAL_ADDRESS: await (isMutual
        ? startFront({ ...options, ...asksForCertificate })
        : startFront(options, 'the-api-key')),
      TEMPORAL_TLS_SERVER_CA_CERT_PATH: server.certFile,
      TEMPORAL_TLS_SERVER_NAME: 'localhost',
    };
    const login = isMutual
      ? { TEMPORAL_TLS_CLIENT_CERT_PATH: client.certFile, TEMPORAL_TLS_CLIENT_KEY_PATH: client.keyFile }
      : { TEMPORAL_API_KEY: 'the-api-key' };
    const env = { ...trusting, ...login };
    await site.startWorker({ env });
    const run = ['run', '--repo', site.remote().path, '--', 'sh', '-c', 'env | grep ^TEMPORAL_ || echo none'];
    expect(await site.cli(run, { env })).toMatchObject({ exitCode: 0, stdout: 'none' });
    expect((await site.cli(run, { env: trusting })).stderr).toMatch(/^TEMPORAL_UNAVAILABLE/);
    await site.killWorker();
  });
});

describe('encryption', () => {
  const [old, next] = [1, 2].map(() => randomBytes(32).toString('base64'));
  const site = useSite({ env: { SLIPWAY_ENCRYPTION_KEYS: old, SLIPWAY_CODEC_TOKEN: 'the-token-of-the-codec' } });
  const id = site.id();

  test('leaves nothing of a launch readable in its history but the code, and no key in its environment', async () => {
    const remote = site.remote();
    remote.git('branch', 'hush-branch', remote.main);
    const request = {
      id,
      repo: remote.path,
      branch: 'hush-branch',
      group: 'hush',
      labels: { hush: 'hush' },
      agent: sh('env; echo hush; false'),
    };
    const { value } = await site.json(['run', '-f', '-'], { input: JSON.stringify(request) });
    expect(value.failure).toMatchObject({ code: 'AGENT_FAILED', output: expect.stringContaining('hush') });
    expect(value.failure.output).not.toMatch(/SLIPWAY_ENCRYPTION_KEYS|SLIPWAY_CODEC_TOKEN/);

    const history = JSON.stringify(await site.client.workflow.getHandle(id).fetchHistory());
    const readable = history + history.replace(/"data":"([^"]*)"/g, (_, data) => atob(data));
    expect(readable).toContain('AGENT_FAILED');
    expect(readable).not.toMatch(new RegExp(`hush|exited with|origin\\.git|${remote.main}`));
  });

  test('goes on through a change of keys, and names the one that is lacking', async () => {
    const env = { SLIPWAY_ENCRYPTION_KEYS: `${next}, ${old}` };
    await site.killWorker();
    await site.startWorker({ env });
    const file = site.path();
    await site.cli(['history', id], { env, stdout: { file } });
    expect((await site.cli(['replay', file], { env })).exitCode).toBe(0);
    expect((await site.cli(['resume', id, '--', 'true'], { env })).exitCode).toBe(0);
    expect((await site.json(['status', id], { env: { SLIPWAY_ENCRYPTION_KEYS: next } })).value.state).toBe('completed');
    for (const keys of [old, '', 'short']) {
      const { stderr } = await site.cli(['status', id], { env: { SLIPWAY_ENCRYPTION_KEYS: keys } });
      expect(stderr).toMatch(/^INVALID_CONFIG: SLIPWAY_ENCRYPTION_KEYS (?:lacks the key|has a key, number 1,)/);
    }
  });

  test("is undone for Temporal's own tools by the codec endpoint, with its token only", async () => {
    const { gateway } = JSON.parse(readFileSync(site.home.workerState, 'utf8'));
    const endpoint = [
      '--address',
      site.env.TEMPORAL_ADDRESS ?? '',
      '--codec-endpoint',
      `${gateway}/codec/the-token-of-the-codec`,
    ];
    for (const command of ['result', 'show']) {
      const { stdout } = await execa(site.env.SLIPWAY_TEMPORAL_BIN ?? '', ['workflow', command, '-w', id, ...endpoint]);
      expect(stdout).toContain('hush-branch');
    }
    const post = async (token: string, body: string) =>
      (await fetch(`${gateway}/codec/${token}/decode`, { method: 'POST', body })).status;
    const main = readFileSync(site.home.gatewayToken, 'utf8').trim();
    expect([await post(main, '{"payloads":[]}'), await post('the-token-of-the-codec', '[')]).toEqual([401, 400]);
  });
});
