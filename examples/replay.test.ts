// A replay test of your own. Save histories with `slipway history ID > histories/NAME.json`, and run this before you
// deploy another version of Slipway: launches that are under way will then go on under it.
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
