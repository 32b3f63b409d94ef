import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, test } from '@jest/globals';
import * as z from 'zod';
import { parseConfig } from '../../contract/config.ts';
import { parseS3Url, storageSchema } from '../../contract/storage.ts';
import { withoutConfiguredVariables } from '../../host/env/worker-settings.ts';
import { connectStorage } from '../../host/storage/objects/storage.ts';
import { useSandbox } from '../support/sandbox.ts';
import { testBackend } from '../support/storage.ts';

const sandbox = useSandbox();
const { signal } = new AbortController();
const [OLD, NEW] = [
  ['0a', Buffer.alloc(32, 1)],
  ['0b', Buffer.alloc(32, 2)],
] as const;
const connect = (folder: string, ...keys: (readonly [string, Buffer])[]) =>
  connectStorage(storageSchema.parse({ url: pathToFileURL(folder).href }), {}, new Map(keys), sandbox.home);
const open = async (...args: Parameters<typeof connect>) => (await connect(...args)).open(signal);

describe('a folder', () => {
  testBackend(() => connect(sandbox.path('the storage')), sandbox.path);
});

test.each([
  ['plain', []],
  ['encrypted', [OLD]],
])('a %s object that is changed, cut short or moved is refused', async (kind, keys) => {
  const folder = sandbox.path();
  const storage = await open(folder, ...keys);
  await storage.writeJson('one', { text: 'the work' });
  const bytes = readFileSync(join(folder, 'one'));
  expect(bytes.includes('the work')).toBe(kind === 'plain');

  const flipped = [...bytes.keys()].map((at) => bytes.map((byte, index) => (index === at ? byte ^ 1 : byte)));
  const cut = [...bytes.keys()].map((at) => bytes.subarray(0, at));
  for (const damaged of [...flipped, ...cut]) {
    writeFileSync(join(folder, 'one'), damaged);
    await expect(storage.readJson('one', z.unknown())).rejects.toMatchObject({ code: 'STORAGE_UNREADABLE' });
  }
  writeFileSync(join(folder, 'other'), bytes);
  await expect(storage.readJson('other', z.unknown())).rejects.toThrow('The stored object other is damaged.');
});

test('any key of the worker decrypts, and a missing key or a newer format is named', async () => {
  const folder = sandbox.path();
  await (await open(folder, OLD)).writeJson('one', {});
  expect(await (await open(folder, NEW, OLD)).readJson('one', z.unknown())).toEqual({});
  await expect((await open(folder, NEW)).readJson('one', z.unknown())).rejects.toThrow('is encrypted with the key 0a.');
  writeFileSync(join(folder, 'one'), 'slipway 2 anything\n');
  await expect((await open(folder)).readJson('one', z.unknown())).rejects.toThrow('format 2, which a newer Slipway');
});

test('a url is a bucket or a folder, and the login reaches no launch', () => {
  expect(['s3://work', 's3://work/', 's3://my.work/a//b/'].map(parseS3Url).map((it) => it?.prefix)).toEqual([
    '',
    '',
    'a/b/',
  ]);
  for (const url of ['/mnt/work', 'file://work', 'https://example.com/work', 's3://', 's3://key:secret@work'])
    expect(() => parseConfig({ storage: { url } }, 'config')).toThrow(
      'storage.url must be s3://bucket/prefix or file:///path.',
    );
  const config = parseConfig({ storage: { url: 's3://work' } }, 'config');
  const env = { AWS_ACCESS_KEY_ID: 'id', AWS_SECRET_ACCESS_KEY: 'key', AWS_SESSION_TOKEN: 'token', OTHER: 'kept' };
  expect(withoutConfiguredVariables({ config, env })).toEqual({ OTHER: 'kept' });
});
