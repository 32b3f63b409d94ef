import { randomUUID } from 'node:crypto';
import { expect, test } from '@jest/globals';
import { parseConfig } from '../../contract/config.ts';
import type * as Hosts from '../../host/host.ts';
import { importOnce } from '../support/import-once.ts';
import { ROOT, useSandbox } from '../support/sandbox.ts';

const { home, env } = useSandbox();

test("the worker's own secrets stay masked, however many tokens of a forge come after them", async () => {
  const { openHost, closeHost } = await importOnce<typeof Hosts>(`${ROOT}/dist/host/host.js`);
  const options = {
    home,
    env,
    config: parseConfig({}, 'config'),
    marker: randomUUID(),
    temporal: '',
    log: () => undefined,
  };
  const host = await openHost({ ...options, secrets: ['the-gateway-token'] });
  for (let count = 0; count < 1000; count++) host.tokens.addMaskedToken(`token-${count}`);
  const secrets = host.secrets();
  await closeHost(host);
  expect(['the-gateway-token', 'token-0', 'token-999'].filter((secret) => secrets.includes(secret))).toEqual([
    'the-gateway-token',
    'token-999',
  ]);
});
