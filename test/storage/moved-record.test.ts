import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import type { Result } from '../../contract/result.ts';
import { toMovedRecord } from '../../host/ownership/moved-record.ts';
import { describeLosses } from '../../host/records/losses.ts';
import { decodeRecord } from '../../host/records/store.ts';
import { filesIn } from '../support/files.ts';

const folder = join(import.meta.dirname, 'format-1');
const manifest = readFileSync(
  join(folder, Object.keys(filesIn(folder)).find((path) => path.endsWith('manifest')) ?? ''),
);

/** The sample's first run has ended. Its second is open, and has a checkpoint. */
function move(run: number, { hasCheckpoint = true } = {}) {
  const record = decodeRecord(JSON.parse(manifest.subarray(manifest.indexOf('\n'), -32).toString()).record);
  if (!hasCheckpoint) delete record.checkpoint;
  const lastResult = { run, steps: [{ name: 'startAgent', ms: 1 }] } as Result;
  return toMovedRecord(record, { ownerNumber: 2, store: '/store', savedAt: 1234, lastResult });
}

test('a run that was open has ended when its host last stored it, which is the time that gc goes by', () => {
  expect(move(2).runs[1]?.end).toMatchObject({ at: 1234, result: { failure: { code: 'HOST_LOST' } } });
});

test('a run of which the storage has no work is named', () => {
  expect([move(2), move(2, { hasCheckpoint: false }), move(3)].map(describeLosses)).toEqual([
    [],
    [expect.stringContaining('What run 2 changed never reached the storage')],
    [expect.stringContaining('What run 3 changed never reached the storage')],
  ]);
});
