import { appendFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { cloneWith, launchThatRan } from '../support/checkouts.ts';
import { describeOn, ON_HOST } from '../support/executors.ts';
import { startForge, type Forge } from '../support/forge.ts';
import { git } from '../support/git.ts';
import { filesHolding } from '../support/managed.ts';
import { writeProgram } from '../support/programs.ts';
import { useInProcessSite } from '../support/site.ts';
import { linesOf } from '../support/wait.ts';

const site = useInProcessSite();
const PASSWORD = 'password-of-this-checkout';
const HELPER = `!echo username=me; echo password=${PASSWORD}; :`;

let forge: Forge;
beforeAll(async () => {
  forge = await startForge(site.remotes);
  forge.login = `me:${PASSWORD}`;
});
afterAll(() => forge.close());

const urlOf = ({ path }: { path: string }) => path.replace(site.remotes, forge.url);
const inWorktree = (repo: string, script?: string) => launchThatRan(site, { repo, executor: 'worktree' }, script);

/** Adds a file to the user's global configuration, which applies under this condition. */
function includeIf(condition: string, settings: string): void {
  const file = site.path('include');
  writeFileSync(file, settings);
  appendFileSync(join(site.root, 'user/.gitconfig'), `[includeIf "${condition}"]\npath = ${file}\n`);
}

test.each([
  ['credential.helper', HELPER],
  ['http.extraHeader', `Authorization: Basic ${btoa(`me:${PASSWORD}`)}`],
])("a worktree pushes with its checkout's own %s, and no file of Slipway's has the value", async (key, value) => {
  const remote = site.remote();
  const repo = cloneWith(remote, site.path(), {
    'remote.origin.url': urlOf(remote),
    [key]: value,
    [`url.https://me:${PASSWORD}@elsewhere.invalid/.insteadOf`]: 'unused:',
  });
  const { branch, commit } = await (await inWorktree(repo)).push();
  expect(remote.git('rev-parse', branch)).toBe(commit);
  expect(filesHolding(site.home.root, [PASSWORD, value])).toEqual([]);
});

test('a worktree pushes with the SSH command and the identity that includeIf sets for its folder', async () => {
  const remote = site.remote();
  const repo = cloneWith(remote, site.path(), { 'remote.origin.url': `git@work.invalid:${remote.path}` });
  const ssh = writeProgram(site.path(), 'connect', 'for last; do :; done; exec sh -c "$last"');
  includeIf(`gitdir:${repo}/`, `[core]\nsshCommand = ${ssh}\n[ssh]\nvariant = simple\n[user]\nemail = me@work.example`);
  const { branch } = await (await inWorktree(repo)).push();
  expect(remote.git('log', '-1', '--format=%ae %ce', branch)).toBe('me@work.example me@work.example');
});

describeOn(ON_HOST)('on $executor', ({ on, executor }) => {
  test('a push takes the address and the identity that includeIf sets for its remote', async () => {
    const [remote, fork] = [site.remote(), site.remote()];
    const draft = on(site, remote);
    const rewrite = `[url "${fork.path}"]\npushInsteadOf = ${remote.path}\n`;
    includeIf(`hasconfig:remote.*.url:${remote.path}`, `${rewrite}[user]\nemail = me@client.example`);
    const launch = await launchThatRan(site, draft);
    const { branch } = await launch.push();
    expect([fork.git('log', '-1', '--format=%P %ae %ce', branch), remote.git('branch', '--list', branch)]).toEqual([
      `${remote.main} me@client.example me@client.example`,
      '',
    ]);
  });

  if (executor === 'worktree') return;
  test("a clone of a checkout commits with that checkout's identity, and so does its push", async () => {
    const repo = cloneWith(site.remote(), site.path(), { 'user.name': 'At Work' });
    includeIf(`gitdir:${repo}/`, '[user]\nemail = me@work.example');
    const launch = await launchThatRan(site, { repo, executor }, 'echo 1 >a.txt; git commit -qam One; touch left');
    const { branch } = await launch.push({ commits: true });
    expect(git(repo, 'log', '--format=%an <%ae> %ce', `main..${branch}`).split('\n')).toEqual(
      Array(2).fill('At Work <me@work.example> me@work.example'),
    );
  });
});

test("a push obeys the checkout's pushInsteadOf, builds on the tip there, and uses no hook or refspec", async () => {
  const [remote, fork, ran] = [site.remote(), site.remote(), site.path()];
  const repo = cloneWith(remote, site.path(), {
    [`url.${fork.path}.pushInsteadOf`]: remote.path,
    'remote.origin.push': '+refs/heads/*:refs/heads/copied/*',
    'remote.origin.mirror': 'true',
    'push.followTags': 'true',
  });
  git(repo, 'tag', '--annotate', '--message', 'Private', 'private');
  const launch = await inWorktree(repo);
  writeProgram(join(repo, '.git/hooks'), 'pre-push', `touch '${ran}'; exit 1`);
  const theirs = fork.commit(`refs/heads/slipway/${launch.id}`, { 'theirs.txt': 'theirs\n' }, fork.main);
  const [atRemote, inCheckout] = [remote.git('for-each-ref'), git(repo, 'for-each-ref')];
  const { branch } = await launch.push();
  expect(fork.git('rev-parse', `${branch}^1`)).toBe(theirs);
  expect(fork.git('for-each-ref', '--format=%(refname:short)')).toBe(`main\n${branch}\npull/7/head`);
  expect([remote.git('for-each-ref'), git(repo, 'for-each-ref'), existsSync(ran)]).toEqual([
    atRemote,
    inCheckout,
    false,
  ]);
});

test('a setting that names a program or an address is refused by name once it changes, before it is used', async () => {
  const [remote, ran, included] = [site.remote(), site.path(), site.path()];
  const repo = cloneWith(remote, site.path(), { 'remote.origin.url': urlOf(remote), 'credential.helper': HELPER });
  const program = writeProgram(site.path(), 'program', `echo ran >>'${ran}'; exit 1`);
  const address = `${forge.url}/elsewhere`;
  const [ofPrograms, ofAddresses] = [
    ['credential.helper', `credential.${forge.url}.helper`, 'core.sshcommand', 'core.gitproxy'],
    ['remote.origin.pushurl', 'remote.origin.proxy', 'http.proxy', 'lfs.url', 'remote.origin.lfspushurl'],
  ];
  const ofLfs = ['lfs.customtransfer.x.path', 'lfs.standalonetransferagent', 'lfs.extension.x.clean'];
  const rounds: Record<string, string>[] = [
    Object.fromEntries([...ofPrograms, 'remote.origin.receivepack', ...ofLfs].map((key) => [key, program])),
    Object.fromEntries([...ofAddresses, 'remote.origin.url', `url.${address}.insteadof`].map((key) => [key, address])),
  ];
  const launch = await inWorktree(repo);
  const original = readFileSync(join(repo, '.git/config'));
  const expectRefusal = async (keys: string[]) => {
    forge.asked.length = 0;
    const failure = await launch.push().catch((error) => error);
    expect(failure).toMatchObject({ code: 'UNSAFE_WORK', hint: expect.stringContaining('--allow settings') });
    const named = /launch: (.*)\. Nothing/.exec(failure.message)?.[1]?.split(', ');
    expect([named?.sort(), linesOf(ran), forge.asked]).toEqual([keys.sort(), [], []]);
    writeFileSync(join(repo, '.git/config'), original);
  };
  for (const settings of rounds) {
    for (const [key, value] of Object.entries(settings)) git(repo, 'config', '--add', key, value);
    await expectRefusal(Object.keys(settings));
  }
  git(repo, 'config', '--unset', 'credential.helper');
  await expectRefusal(['credential.helper']);
  writeFileSync(included, `[core]\nsshCommand = ${program}\n`);
  git(repo, 'config', 'include.path', included);
  await expectRefusal(['core.sshcommand']);
  git(repo, 'config', 'extensions.worktreeConfig', 'true');
  git(repo, 'config', '--worktree', 'core.sshCommand', program);
  await expectRefusal(['core.sshcommand']);

  // These name neither a program nor an address.
  git(repo, 'config', 'http.postBuffer', '2000000');
  git(repo, 'config', `lfs.${address}.access`, 'basic');
  expect((await launch.push()).warnings).toEqual([]);
});

test("a resume does not approve the agent's change, and --allow settings does, for every use of origin", async () => {
  const remote = site.remote();
  const repo = cloneWith(remote, site.path(), { 'remote.origin.url': urlOf(remote) });
  const moved = remote.commit('refs/heads/main', { 'later.txt': 'later\n' }, remote.main);
  const script = `git config credential.helper '${HELPER}'; git pull -q --ff-only origin main; echo new >new.txt`;
  const launch = await inWorktree(repo, script);
  await (await launch.resume({ agent: { command: ['true'] } })).result();
  await expect(launch.push()).rejects.toMatchObject({ code: 'UNSAFE_WORK' });
  const { branch, files, warnings } = await launch.push({ allow: ['settings'] });
  expect([remote.git('rev-parse', `${branch}^@`), files, warnings]).toEqual([
    moved,
    [{ path: 'new.txt', status: 'added' }],
    [expect.stringContaining('credential.helper')],
  ]);
});
