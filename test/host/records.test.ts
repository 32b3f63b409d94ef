import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { RECORD_VERSION } from '../../host/records/record.ts';
import { openRecordStore } from '../../host/records/store.ts';
import { writeFiles } from '../support/git.ts';
import { ROOT, useSandbox } from '../support/sandbox.ts';

const { home } = useSandbox();
const folder = join(ROOT, 'test/records');

test.each(readdirSync(folder))('the record %s, as a release stored it, opens whole', async (name) => {
  const text = readFileSync(join(folder, name), 'utf8');
  const stored = JSON.parse(text);
  writeFiles(home.launch(stored.id), { 'record.json': text });
  expect(await openRecordStore(home).read(stored.id)).toEqual({ ...stored, version: RECORD_VERSION });
});

test('reading record after record leaves the worker free for other work', async () => {
  const records = openRecordStore(home);
  let hadTurn = false;
  setImmediate(() => (hadTurn = true));
  for (const id of ['one', 'two']) await records.load(id);
  expect(hadTurn).toBe(true);
});
