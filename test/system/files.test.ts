import { mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { execa } from 'execa';
import { enclosingCheckout } from '../../system/files.ts';
import { writeFiles } from '../support/git.ts';
import { ROOT, useSandbox } from '../support/sandbox.ts';

const sandbox = useSandbox();

test.each(['writeDurably', 'writeDurablySync'])(
  '%s keeps the old file where only a part of the new one fits',
  async (name) => {
    const folder = sandbox.path();
    writeFiles(folder, { record: 'old' });
    const program = `await (await import('${ROOT}/dist/system/files.js')).${name}('record', 'new'.repeat(10_000))`;
    // A limit on the size of files cuts a write short, as the last free block of a disk does.
    const limited = ['-c', 'ulimit -f 8; exec "$@"', 'sh', process.execPath, '--input-type=module', '--eval', program];
    const { stderr } = await execa('sh', limited, { cwd: folder, reject: false });
    expect([readFileSync(join(folder, 'record'), 'utf8'), readdirSync(folder)]).toEqual(['old', ['record']]);
    expect(stderr).toContain('EFBIG');
  },
);

test('a checkout has a .git file, or a .git folder that is not empty', () => {
  const root = sandbox.path();
  writeFiles(root, { '.git/HEAD': '', 'linked/.git': '' });
  mkdirSync(join(root, 'plain/.git'), { recursive: true });
  expect(['linked', 'plain'].map((name) => enclosingCheckout(join(root, name)))).toEqual([join(root, 'linked'), root]);
});
