import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { execa } from 'execa';
import { CORRUPTION } from '../../host/git/failure.ts';
import { git } from '../support/git.ts';
import { useSandbox } from '../support/sandbox.ts';

const sandbox = useSandbox();

/** Whether the error of a git command counts as corruption, in a new clone in which `damaged` holds junk. */
async function isCorruption(command: string, damaged?: string): Promise<boolean> {
  const cwd = sandbox.path();
  git('/', 'clone', sandbox.remote().path, cwd);
  if (damaged) writeFileSync(join(cwd, '.git', damaged), '% junk\n'.repeat(20));
  const { stderr } = await execa('git', command.split(' '), { cwd, env: sandbox.env, reject: false });
  expect(stderr).toMatch(/^(?:error|fatal): /m);
  return CORRUPTION.test(stderr);
}

test.each([
  'ls-files --error-unmatch yarn.lock',
  'ls-files --error-unmatch corrupt.txt',
  'fetch origin refs/heads/fix-corrupt-packfile',
  'fetch ../inflate.git',
])("a user's name in the error of `git %s` is no sign of corruption", async (command) => {
  expect(await isCorruption(command)).toBe(false);
});

test.each([
  ['add .', 'index.lock'],
  ['branch --force other HEAD', 'refs/heads/other.lock'],
  ['status', 'index'],
  ['for-each-ref', 'packed-refs'],
  ['status', 'config'],
])('`git %s` finds corruption in %s', async (command, damaged) => {
  expect(await isCorruption(command, damaged)).toBe(true);
});
