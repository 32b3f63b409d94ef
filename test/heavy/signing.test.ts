import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { cloneWith, launchThatRan } from '../support/checkouts.ts';
import { git } from '../support/git.ts';
import { writeProgram } from '../support/programs.ts';
import { useInProcessSite } from '../support/site.ts';

const site = useInProcessSite({ env: { DISPLAY: ':0' } });
const prompted = site.path('prompted');
const asUser = (program: string, ...args: string[]) =>
  execFileSync(program, args, { env: site.env, encoding: 'utf8', stdio: 'pipe' });

beforeAll(async () => {
  const dialog = writeProgram(site.path(), 'dialog', `touch '${prompted}'; exit 1`);
  const gnupg = join(site.root, 'user/.gnupg');
  mkdirSync(gnupg, { mode: 0o700 });
  writeFileSync(join(gnupg, 'gpg-agent.conf'), `pinentry-program ${dialog}\ns2k-count 65536\n`);
  await site.restartHost({ SSH_ASKPASS: dialog });
});
afterAll(() => void asUser('gpgconf', '--kill', 'gpg-agent'));

/** Each makes a key, and returns the settings with which git signs and verifies with it. */
const KEYS: Record<string, (passphrase: string) => Record<string, string>> = {
  SSH(passphrase) {
    const [key, signers] = [site.path('key'), site.path('signers')];
    asUser('ssh-keygen', '-q', '-t', 'ed25519', '-N', passphrase, '-f', key);
    writeFileSync(signers, `user@example.com ${readFileSync(`${key}.pub`, 'utf8')}`);
    return { 'gpg.format': 'ssh', 'user.signingKey': key, 'gpg.ssh.allowedSignersFile': signers };
  },
  GnuPG(passphrase) {
    const address = `${site.id()}@example.com`;
    const options = ['--batch', '--pinentry-mode=loopback', `--passphrase=${passphrase}`];
    asUser('gpg', ...options, '--quick-generate-key', address, 'ed25519');
    asUser('gpgconf', '--reload', 'gpg-agent');
    return { 'user.signingKey': address };
  },
};

async function launchWithKey(kind: string, passphrase: string) {
  const remote = site.remote();
  const repo = cloneWith(remote, site.path(), { 'commit.gpgSign': 'true', ...KEYS[kind]?.(passphrase) });
  const signatureOf = (commit = '') => asUser('git', '-C', repo, 'log', '-1', '--format=%G?', commit).trim();
  return { remote, repo, signatureOf, launch: await launchThatRan(site, { repo, executor: 'worktree' }) };
}

test.each(Object.keys(KEYS))('apply and push sign with %s, and git verifies the signatures', async (kind) => {
  const { repo, launch, signatureOf } = await launchWithKey(kind, '');
  const results = [await launch.push(), await launch.apply()];
  git(repo, 'fetch', '--quiet');
  expect(results.map(({ commit, warnings }) => [signatureOf(commit), warnings])).toEqual(Array(2).fill(['G', []]));
});

test.each(Object.keys(KEYS))('a locked %s key opens no prompt: it is a warning, or with --sign fails', async (kind) => {
  const { remote, repo, launch, signatureOf } = await launchWithKey(kind, 'a passphrase');
  const failure = { message: expect.stringMatching(/could not be signed: git/), hint: expect.stringMatching(/unlock/) };
  await expect(launch.push({ sign: true })).rejects.toMatchObject({ code: 'PUSH_FAILED', ...failure });
  await expect(launch.apply({ sign: true })).rejects.toMatchObject({ code: 'APPLY_FAILED', ...failure });
  expect([remote.git('branch'), git(repo, 'rev-parse', 'HEAD')]).toEqual(['* main', remote.main]);

  const { commit, warnings } = await launch.apply();
  expect([signatureOf(commit), warnings]).toEqual(['N', [expect.stringContaining('not signed')]]);
  expect(existsSync(prompted)).toBe(false);
});
