// A replay test to copy. Save histories with `slipway history ID > histories/NAME.json`, and run this before you
// deploy another version of Slipway. If the histories replay, running launches can continue on that version.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { replay } from 'slipway/testing';

const folder = join(import.meta.dirname, '../test/histories');

test('our saved launches replay on this version of Slipway', async () => {
  const files = readdirSync(folder).flatMap((name) => (name.endsWith('.json') ? [join(folder, name)] : []));
  expect(files).not.toHaveLength(0);
  expect(await replay(files)).toEqual(files.map((name) => ({ name })));
});
