import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { cloneWith, filesOf, launchThatRan } from '../support/checkouts.ts';
import { describeOn, ON_HOST } from '../support/executors.ts';
import { busyCheckout, git, stateOf } from '../support/git.ts';
import { writeProgram } from '../support/programs.ts';
import { useInProcessSite } from '../support/site.ts';
import { linesOf } from '../support/wait.ts';

const site = useInProcessSite({
  env: { ANTHROPIC_API_KEY: 'the-model-key' },
  config: () => ({
    agents: { scripted: { like: 'claude', command: ['sh', '-c', 'eval "$SCRIPT"', 'sh'] } },
  }),
});

/** Answers git as GnuPG does, and notes each call in `log`. It fails while the file `<log>.locked` exists. */
function writeSigner(log: string): string {
  const signature = '-----BEGIN PGP SIGNATURE-----\n\nstand-in\n-----END PGP SIGNATURE-----';
  const script = `cat >/dev/null; echo "$*" >>'${log}'; [ ! -e '${log}.locked' ] || exit 2`;
  return writeProgram(
    site.path(),
    'signer',
    `${script}\nprintf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo '${signature}'`,
  );
}

const isSigned = (repo: string, commit = '') => git(repo, 'cat-file', 'commit', commit).includes('\ngpgsig ');

describeOn(ON_HOST)('on $executor', ({ on }) => {
  test('commits name the launch, the verified head, the agent and its model, after the message', async () => {
    const remote = site.remote();
    const into = cloneWith(remote, site.path());
    const SCRIPT = `echo new >new.txt; echo '{"type":"result","subtype":"success","result":"Done."}'`;
    const agent = { name: 'scripted', prompt: 'Fix it', model: 'large-1' };
    const launch = await launchThatRan(site, { ...on(site, remote), agent, env: { SCRIPT } });
    const trailers = [
      `Slipway-Launch: ${launch.id}`,
      `Slipway-Head: ${remote.main}`,
      'Slipway-Agent: scripted',
      'Slipway-Model: large-1\n',
    ].join('\n');
    const { branch } = await launch.push({ message: 'fix: the thing' });
    expect(remote.git('log', '-1', '--format=%B', branch)).toBe(`fix: the thing\n\n${trailers}`);
    await launch.apply({ into, message: 'Fix\n\n---\nWhy.\n\nReviewed-by: Someone' });
    expect(git(into, 'log', '-1', '--format=%B')).toBe(`Fix\n\n---\nWhy.\n\nReviewed-by: Someone\n${trailers}`);
  });
});

describe('push --branch', () => {
  test('makes or extends that branch, keeps track of each branch by itself, and never takes the base', async () => {
    const remote = site.remote();
    const theirs = remote.commit('refs/heads/theirs', { 'theirs.txt': 'theirs\n' }, remote.main);
    const launch = await launchThatRan(site, { repo: remote.path });
    await expect(launch.push({ branch: 'main' })).rejects.toMatchObject({ code: 'PUSH_REFUSED' });
    const made = await launch.push({ branch: 'fix/it' });
    const extended = await launch.push({ branch: 'theirs' });
    expect([made.branch, remote.git('branch', '--format=%(refname:short) %(objectname) %(parent)')]).toEqual([
      'fix/it',
      `fix/it ${made.commit} ${remote.main}\nmain ${remote.main} ${remote.root}\ntheirs ${extended.commit} ${theirs}`,
    ]);
    expect(remote.git('diff', '--name-only', 'main', 'theirs')).toBe('new.txt\ntheirs.txt');
    expect(remote.git('log', '-1', '--format=%(trailers:key=Slipway-Agent,key=Slipway-Model)', 'theirs')).toBe(
      'Slipway-Agent: sh\n',
    );
    expect((await launch.push({ branch: 'fix/it' })).commit).toBeUndefined();
    expect(await launch.push()).toMatchObject({ branch: `slipway/${launch.id}`, fileCount: 1 });
  });

  test("cannot put a pull request's or a contribution's code on a branch of origin", async () => {
    const [remote, fork] = [site.remote(), site.remote()];
    const headSha = fork.commit('refs/heads/fix', { 'theirs.txt': 'theirs\n' }, fork.main);
    const refs = () => [remote.git('for-each-ref'), fork.git('for-each-ref')];
    const before = refs();
    const contribution = { sourceUrl: `file://${fork.path}`, headBranch: 'fix', headSha };
    for (const selection of [{ pr: 7 }, { contribution }]) {
      const launch = await launchThatRan(site, { repo: remote.path, ...selection });
      await expect(launch.push({ branch: 'ci' })).rejects.toMatchObject({ code: 'PUSH_REFUSED' });
    }
    expect(refs()).toEqual(before);
  });
});

describe('signing', () => {
  test("follows the checkout's settings, warns if it fails, and with --sign is required", async () => {
    const [remote, log] = [site.remote(), site.path()];
    const settings = { 'commit.gpgSign': 'true', 'gpg.program': writeSigner(log), 'user.signingKey': 'KEY' };
    const repo = cloneWith(remote, site.path(), settings);
    const launch = await launchThatRan(site, { repo, executor: 'worktree' });
    const pushed = await launch.push();
    expect([isSigned(remote.path, pushed.commit), linesOf(log)]).toEqual([true, [expect.stringMatching(/ KEY$/)]]);

    writeFileSync(`${log}.locked`, '');
    await expect(launch.apply({ sign: true })).rejects.toMatchObject({
      code: 'APPLY_FAILED',
      message: expect.stringContaining('could not be signed'),
    });
    await expect(launch.push({ sign: true, branch: 'other' })).rejects.toMatchObject({ code: 'PUSH_FAILED' });
    expect([git(repo, 'rev-parse', 'HEAD'), remote.git('branch', '--list', 'other')]).toEqual([remote.main, '']);
    const unsigned = await launch.push({ branch: 'other' });
    expect([isSigned(remote.path, unsigned.commit), unsigned.warnings]).toEqual([
      false,
      [expect.stringContaining('not signed')],
    ]);

    rmSync(`${log}.locked`);
    git(repo, 'config', 'commit.gpgSign', 'false');
    expect(isSigned(repo, (await launch.apply({ sign: true })).commit)).toBe(true);
  });
});

describe("without --hooks, what a worktree's agent has configured", () => {
  const configure = (signer: string) => `git config commit.gpgSign true; git config gpg.program '${signer}'`;

  test('never runs: no hook, filter or file monitor, and its signer is refused by name', async () => {
    const [remote, ran] = [site.remote(), site.path()];
    const repo = cloneWith(remote, site.path());
    const hooks = ['pre-commit', 'commit-msg', 'post-commit', 'reference-transaction', 'post-index-change', 'pre-push'];
    const program = writeProgram(site.path(), 'program', `echo "$0" >>'${ran}'`);
    const launch = await launchThatRan(
      site,
      { repo, executor: 'worktree' },
      `echo new >new.txt; echo b >a.txt; echo '*.txt filter=theirs' >.gitattributes
      for hook in ${hooks.join(' ')}; do cp '${program}' '${repo}/.git/hooks/'$hook; done
      for key in core.fsmonitor filter.theirs.clean filter.theirs.smudge; do git config $key '${program}'; done
      ${configure(program)}`,
    );
    const allow = ['filtered' as const];
    const refusal = { code: 'UNSAFE_WORK', message: expect.stringContaining('since the launch: gpg.program.') };
    await expect(launch.apply({ allow })).rejects.toMatchObject(refusal);
    await expect(launch.push({ allow })).rejects.toMatchObject(refusal);
    git(repo, 'config', 'commit.gpgSign', 'false');

    // The branch cannot move, so this is undone while the agent's .gitattributes is in the checkout.
    const before = filesOf(repo);
    writeFileSync(join(repo, '.git/refs/heads/main.lock'), '');
    await expect(launch.apply({ allow })).rejects.toMatchObject({ message: expect.stringContaining('main.lock') });
    expect(filesOf(repo)).toEqual(before);
    rmSync(join(repo, '.git/refs/heads/main.lock'));

    await launch.push({ allow });
    await launch.apply({ allow });
    expect([readFileSync(join(repo, 'new.txt'), 'utf8'), linesOf(ran)]).toEqual(['new\n', []]);
  });

  test('does not sign either for another worktree, or for a launch whose record has no digests', async () => {
    const [log, into] = [site.path(), site.path()];
    const repo = cloneWith(site.remote(), site.path(), { 'extensions.worktreeConfig': 'true' });
    git(repo, 'worktree', 'add', '--quiet', '-b', 'other', into);
    const script = `touch new; cd '${into}'; ${configure(writeSigner(log)).replaceAll('config', 'config --worktree')}`;
    const launch = await launchThatRan(site, { repo, executor: 'worktree' }, script);
    await expect(launch.apply({ into })).rejects.toMatchObject({ code: 'UNSAFE_WORK' });

    const record = JSON.parse(readFileSync(site.home.record(launch.id), 'utf8'));
    writeFileSync(site.home.record(launch.id), JSON.stringify({ ...record, settingDigests: undefined }));
    expect([(await launch.apply({ into })).fileCount, linesOf(log)]).toEqual([1, []]);
  });
});

test("apply --hooks runs the checkout's hooks, which can refuse the commit or change it", async () => {
  const [remote, log] = [site.remote(), site.path()];
  const repo = busyCheckout(cloneWith(remote, site.path(), { 'core.hooksPath': '.hooks', 'team.ticket': 'T-1' }));
  const hook = (name: string, script: string) => writeProgram(join(repo, '.hooks'), name, script);
  const launch = await launchThatRan(site, { repo: remote.path });
  const apply = (options = {}) => launch.apply({ into: repo, hooks: true, message: 'Add', ...options });
  const expectRefusal = async (failure: object, options?: object) => {
    const before = [stateOf(repo), filesOf(repo)];
    await expect(apply(options)).rejects.toMatchObject(failure);
    expect([stateOf(repo), filesOf(repo)]).toEqual(before);
  };
  hook('post-commit', `git rev-parse HEAD >>'${log}'; exit 1`);

  hook('pre-commit', 'git diff --cached --name-only; exit 1');
  await expectRefusal({ code: 'APPLY_FAILED', message: expect.stringContaining('pre-commit'), output: 'new.txt' });
  hook('pre-commit', 'echo formatted >new.txt; touch unstaged; git add new.txt; echo x >a.txt; git add a.txt');
  await expectRefusal({ code: 'UNSAFE_WORK', message: expect.stringContaining('a.txt') }, { protect: ['a.txt'] });
  hook('commit-msg', ': >"$1"');
  await expectRefusal({ code: 'APPLY_FAILED', message: expect.stringContaining('message empty') });

  hook('prepare-commit-msg', 'text=$(cat "$1"); echo "$(git config team.ticket) $text" >"$1"');
  hook('commit-msg', 'echo "Change-Id: on $(git branch --show-current)" >>"$1"');
  const { commit, files, warnings } = await apply();
  expect(git(repo, 'log', '-1', '--format=%H %P %s, %(trailers:key=Change-Id)')).toBe(
    `${commit} ${remote.main} T-1 Add, Change-Id: on main\n`,
  );
  expect([git(repo, 'show', 'HEAD:new.txt'), linesOf(join(repo, 'new.txt')), existsSync(`${repo}/unstaged`)]).toEqual([
    'formatted',
    ['formatted'],
    false,
  ]);
  expect([files.map(({ path }) => path), linesOf(log), warnings]).toEqual([
    ['a.txt', 'new.txt'],
    [commit],
    [expect.stringContaining('post-commit')],
  ]);
});
