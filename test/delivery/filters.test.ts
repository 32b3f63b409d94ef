import { expect, test } from '@jest/globals';
import { describeOn } from '../support/executors.ts';
import { cloneOf, edit, finished, refusal } from '../support/gate.ts';
import { git, stateOf } from '../support/git.ts';
import { sh, useInProcessSite } from '../support/site.ts';

const site = useInProcessSite();

const ROT13 = 'tr a-z n-za-m';
const [PLAIN, ENCRYPTED] = ['password', 'cnffjbeq'];
/** Does what `git-crypt unlock` does. */
const UNLOCK = `for key in clean smudge; do git config filter.rot.$key '${ROT13}'; done; rm vault; git restore vault`;
const PROBLEM = 'The work changes files that a git filter manages, and Slipway does not run that filter:';

function remoteWithVault(attributes = 'vault filter=rot\n*.key filter=rot\n') {
  const remote = site.remote();
  remote.commit('refs/heads/main', { '.gitattributes': attributes, vault: `${ENCRYPTED}\n` }, remote.main);
  return remote;
}

describeOn(['local'])('on $executor', ({ on }) => {
  test('a file that setup decrypted goes out as it is at head, and is refused once the agent edits it', async () => {
    const remote = remoteWithVault();
    const into = cloneOf(site, remote);
    const script = `grep -q ${PLAIN} vault; touch vault; echo edited >a.txt`;
    const { launch, result, branch } = await finished(site, { ...on(site, remote), setup: UNLOCK }, script);
    expect([result.snapshot?.files, result.warnings]).toEqual([[{ path: 'a.txt', status: 'modified' }], []]);
    const { commit, warnings } = await launch.push();
    expect([remote.git('show', `${branch}:vault`), warnings]).toEqual([ENCRYPTED, []]);

    const resumed = await launch.resume({ agent: sh('echo more >>vault; echo new >new.key') });
    const warning = `${PROBLEM} new.key, vault.`;
    expect((await resumed.result()).warnings).toContain(warning);
    const before = stateOf(into);
    expect((await refusal(launch.push())).message).toBe(`${warning} Nothing was pushed.`);
    await refusal(launch.apply({ into, uncommitted: true }));
    expect([remote.git('rev-parse', branch), stateOf(into)]).toEqual([commit, before]);

    expect((await launch.apply({ into, allow: ['filtered'] })).warnings).toEqual([warning]);
    expect(git(into, 'show', 'HEAD:vault')).toBe(`${PLAIN}\nmore`);
  });
});

test('a decrypted file is refused if it is made executable, moved, or taken out of its filter', async () => {
  const draft = { repo: remoteWithVault().path, setup: UNLOCK };
  const { launch, result } = await finished(site, draft, 'chmod +x vault');
  const warning = `${PROBLEM} vault.`;
  expect(result.warnings).toContain(warning);
  expect((await edit(launch, 'chmod -x vault; mv vault notes.txt')).warnings).toContain(warning);
  await refusal(launch.push());
  const unfilter = 'mv notes.txt vault; echo more >>vault; rm .gitattributes; git config --remove-section filter.rot';
  expect((await edit(launch, unfilter)).warnings).toContain(warning);
});

test("a filter that only the workspace's own attributes named still counts after the agent removes them", async () => {
  const setup = `mkdir -p .git/info; echo 'vault filter=rot' >.git/info/attributes; ${UNLOCK}`;
  const draft = { repo: remoteWithVault('').path, setup };
  const { launch, result } = await finished(site, draft, 'rm .git/info/attributes; echo more >>vault');
  expect(result.warnings).toContain(`${PROBLEM} vault.`);
  await refusal(launch.push());
});

test('a decrypted file stays out after its workspace is recreated and setup decrypts it again', async () => {
  const remote = remoteWithVault();
  const { launch, branch } = await finished(site, { repo: remote.path, setup: UNLOCK, keep: 'never' }, 'touch one');
  await (await launch.resume({ agent: sh(`grep -q ${PLAIN} vault; touch two`) })).result();
  expect((await launch.push()).files.map(({ path }) => path)).toEqual(['one', 'two']);
  expect(remote.git('show', `${branch}:vault`)).toBe(ENCRYPTED);
});

test('a decrypted file that the agent committed without touching it is refused only with its commits', async () => {
  const remote = remoteWithVault();
  const draft = { repo: remote.path, setup: `echo ${PLAIN} >vault` };
  const { launch, branch } = await finished(site, draft, 'echo edited >a.txt; git commit -qam Edit');
  expect((await refusal(launch.push({ commits: true }))).message).toBe(`${PROBLEM} vault. Nothing was pushed.`);
  await launch.push();
  expect(remote.git('show', `${branch}:vault`)).toBe(ENCRYPTED);
});

test('a conflict does not advise cherry-picking a snapshot that has a decrypted file', async () => {
  const remote = remoteWithVault();
  const draft = { repo: remote.path, setup: UNLOCK };
  const { launch, branch } = await finished(site, draft, 'echo more >>vault; echo mine >a.txt');
  remote.commit(`refs/heads/${branch}`, { 'a.txt': 'theirs\n' }, remote.git('rev-parse', 'main'));
  await expect(launch.push()).rejects.toMatchObject({ hint: expect.stringContaining('Do not cherry-pick') });
});
