import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { ACROSS_MACHINES, describeOn, ON_HOST } from '../support/executors.ts';
import { cloneOf, edit, finished, refusal } from '../support/gate.ts';
import { git, writeFiles } from '../support/git.ts';
import { addLfsFile } from '../support/lfs.ts';
import { useInProcessSite } from '../support/site.ts';

const TOKEN = 'npm_Zq81xLw04TbnR7vKe52Ya';
const secrets = ['NPM_TOKEN'];
const site = useInProcessSite({ env: { NPM_TOKEN: TOKEN }, config: () => ({ secrets }) });

describeOn(ACROSS_MACHINES)('on $executor', ({ on }) => {
  test("a secret is found in an LFS file, also in a version that only the agent's commits have", async () => {
    const remote = site.remote();
    addLfsFile(remote, 'large\n');
    const script = `
      echo $NPM_TOKEN >new.bin
      git -c filter.lfs.process='git-lfs filter-process' add new.bin
      git -c user.name=A -c user.email=a@example.com commit -qm Add; git show HEAD:new.bin | grep -q ^oid`;
    const { launch, result } = await finished(site, { ...on(site, remote), secrets }, script);
    expect(result.warnings).toEqual(['The work adds a secret, in new.bin.']);
    await refusal(launch.push());
    await edit(launch, 'echo harmless >new.bin');
    expect((await refusal(launch.push({ commits: true }))).message).toContain("new.bin (in the agent's commits)");
    expect(await launch.push()).toMatchObject({ files: [{ path: 'new.bin' }], warnings: [] });
  });
});

/** A remote whose `vault` git-crypt has encrypted, the checkout that did so, and the key. */
function encryptedRemote() {
  const remote = site.remote();
  const [unlocked, key] = [cloneOf(site, remote), site.path('key')];
  for (const args of [['init'], ['export-key', key]]) git(unlocked, 'crypt', ...args);
  writeFiles(unlocked, { '.gitattributes': 'vault filter=git-crypt diff=git-crypt\n', vault: 'password\n' });
  git(unlocked, 'add', '.');
  git(unlocked, 'commit', '--quiet', '--message', 'Vault');
  git(unlocked, 'push', '--quiet');
  return { remote, unlocked, key };
}

describeOn(ON_HOST, { appliesTo: ON_HOST })('with git-crypt on $executor', ({ on }) => {
  test('an unlocked file stays encrypted at origin, and an edit to it is refused', async () => {
    const { remote, unlocked, key } = encryptedRemote();
    const draft = { ...on(site, remote), setup: `git-crypt unlock '${key}'` };
    const { launch, result, branch } = await finished(site, draft, 'grep -q password vault; echo edited >a.txt');
    expect([result.snapshot?.files, result.warnings]).toEqual([[{ path: 'a.txt', status: 'modified' }], []]);
    const { commit } = await launch.push();
    expect(remote.git('diff', '--name-only', 'main', branch)).toBe('a.txt');
    await launch.apply({ into: unlocked });
    expect([readFileSync(join(unlocked, 'vault'), 'utf8'), git(unlocked, 'status', '--short')]).toEqual([
      'password\n',
      '',
    ]);

    await edit(launch, 'echo more >>vault; git commit -qam More');
    expect((await refusal(launch.push({ commits: true }))).message).toMatch(/git filter.*: vault\./);
    await refusal(launch.apply({ into: unlocked }));
    const objects = execFileSync('git', ['-C', remote.path, 'cat-file', '--batch-all-objects', '--batch']);
    expect([remote.git('rev-parse', branch), objects.includes('password')]).toEqual([commit, false]);
  });
});
