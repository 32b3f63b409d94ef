import { expect, test } from '@jest/globals';
import { execa } from 'execa';
import { ROOT, useSandbox } from '../support/sandbox.ts';

const sandbox = useSandbox();

test.each(['writeDurably', 'writeDurablySync'])(
  '%s has a file on the disk before it has its name, and then the name',
  async (name) => {
    const program = `await (await import('${ROOT}/dist/system/files.js')).${name}('${sandbox.path()}', 'text')`;
    const node = [process.execPath, '--input-type=module', '--eval', program];
    const { stderr } = await execa('strace', ['--follow-forks', '--trace=/^(fsync|rename)', ...node]);
    expect(stderr.match(/(fsync|rename)(?=\w*\()/g)).toEqual(['fsync', 'rename', 'fsync']);
  },
);
