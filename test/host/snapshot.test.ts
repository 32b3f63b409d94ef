import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import type { Result } from '../../client/index.ts';
import { ACROSS_MACHINES, describeOn, testOn } from '../support/executors.ts';
import { git, stateOf } from '../support/git.ts';
import { writeProgram } from '../support/programs.ts';
import { sh, useInProcessSite } from '../support/site.ts';
import { awaitFile, until } from '../support/wait.ts';

const site = useInProcessSite();
const changes = ({ snapshot }: Result) => snapshot?.files.map(({ path, status }) => `${status} ${path}`);
const show = ({ snapshot }: Result, path: string) => git(snapshot?.repo, 'show', `${snapshot?.ref}:${path}`);

describeOn(ACROSS_MACHINES)('a snapshot on $executor', (subject) => {
  const localTest = testOn(subject, ['local']);
  const on = (remote = site.remote()) => subject.on(site, remote);

  test("is one commit on head, with the agent's commits and what it left, and changes nothing in the workspace", async () => {
    const [remote, release, ready] = [site.remote(), site.path(), site.path()];
    const work = `echo 1 >made; git add made; git commit -qm Made; echo 2 >>made; rm fork.txt; touch loose skipped.log forced.log
      git add --force forced.log; git update-index --assume-unchanged a.txt; echo b >a.txt`;
    const lock = 'touch "$(git rev-parse --git-path index.lock)"';
    const launch = await site.start({
      ...on(remote),
      pr: 7,
      agent: sh(`${work}; ${lock}; touch '${ready}'; ${awaitFile(release)}`),
    });
    await until(() => existsSync(ready));
    const { workspace = '' } = await launch.started();
    const before = stateOf(workspace);
    const live = await launch.diff();
    writeFileSync(release, '');

    const result = await launch.result();
    expect(changes(result)).toEqual([
      'modified a.txt',
      'added forced.log',
      'deleted fork.txt',
      'added loose',
      'added made',
    ]);
    expect([
      show(result, 'made'),
      git(result.snapshot?.repo, 'log', '-1', '--format=%H %P', result.snapshot?.ref ?? ''),
    ]).toEqual(['1\n2', `${result.snapshot?.commit} ${remote.pr}`]);
    expect([stateOf(workspace), await launch.diff(), result.warnings]).toEqual([before, live, []]);
    expect(await launch.diff({ stat: true })).toContain('5 files changed');
  });

  localTest.each([
    ['fails', 'exit 1', {}],
    ['times out', 'exec sleep 600', { agent: '1s' }],
  ])('is taken of an agent that %s', async (_, script, timeouts) => {
    const result = await site.run({ ...on(), agent: sh(`echo first >work; ${script}`), timeouts });
    expect([result.state, show(result, 'work')]).toEqual(['failed', 'first']);
  });

  test('and diff and rm run no program that the agent configured', async () => {
    const [ran, hooks] = [site.path(), site.path()];
    const spy = writeProgram(hooks, 'post-index-change', `touch '${ran}'; cat`);
    writeProgram(hooks, 'reference-transaction', `touch '${ran}'`);
    const keys = ['filter.spy.clean', 'filter.lfs.process', 'diff.spy.textconv', 'diff.external', 'core.fsmonitor'];
    const script = `echo '* filter=spy diff=spy' >.gitattributes; echo b >a.txt; git config core.hooksPath '${hooks}'; ${keys.map((key) => `git config ${key} '${spy}'`).join('; ')}`;
    const launch = await site.start({ ...on(), agent: sh(script) });
    expect(show(await launch.result(), 'a.txt')).toBe('b');
    expect(await launch.diff()).toContain('+b');
    await expect(launch.rm()).rejects.toMatchObject({ code: 'UNSAVED_WORK' });
    await launch.rm({ force: true });
    expect(existsSync(ran)).toBe(false);
  });

  localTest('names what setup had changed, and work in nested repositories, which blocks removal', async () => {
    const remote = site.remote();
    remote.commit('refs/heads/main', { sub: { submodule: remote.root } }, remote.main);
    const agent = sh(
      'git init -q empty; git init -q full; git -C full commit -qm One --allow-empty; touch sub/work mine',
    );
    const launch = await site.start({
      ...on(remote),
      keep: 'never',
      setup: 'echo locked >a.txt; touch README.md',
      agent,
    });
    const result = await launch.result();
    expect([changes(result), result.snapshot?.omitted, result.workspaceRemoved]).toEqual([
      ['modified a.txt', 'added mine'],
      ['empty', 'full', 'sub'],
      undefined,
    ]);
    expect(result.warnings).toEqual([
      expect.stringContaining('empty, full, sub'),
      'Setup had changed these files before the agent started: a.txt.',
    ]);
    await expect(launch.rm()).rejects.toMatchObject({
      code: 'UNSAVED_WORK',
      message: expect.stringContaining('empty, full, sub'),
    });
  });

  test('survives an agent that deletes .git', async () => {
    const result = await site.run({ ...on(), pr: 7, agent: sh('rm -rf .git; echo b >a.txt') });
    expect([changes(result), git(result.snapshot?.repo, 'fsck', '--no-dangling', '--no-progress')]).toEqual([
      ['modified a.txt'],
      '',
    ]);
  });

  localTest('that fails keeps the workspace from all but force, and a resume takes it', async () => {
    const launch = await site.start({ ...on(), keep: 'never', agent: sh('touch work; rm a.txt; mkfifo a.txt') });
    const { failure, workspace = '' } = await launch.result();
    expect(failure).toMatchObject({
      code: 'SNAPSHOT_FAILED',
      step: 'snapshot',
      hint: expect.stringContaining(workspace),
    });
    await expect(launch.rm()).rejects.toMatchObject({
      code: 'UNSAVED_WORK',
      message: expect.stringContaining('snapshot failed'),
    });
    rmSync(join(workspace, 'a.txt'));
    expect(changes(await (await launch.resume({ agent: sh(':') })).result())).toEqual(['deleted a.txt', 'added work']);
  });

  test('is taken before setup runs again, where the workspace has work that none holds', async () => {
    const launch = await site.start({ ...on(), setup: 'git clean -fdq', agent: sh('echo mine >work') });
    const { snapshot } = await launch.result();
    const resume = async () => (await (await launch.startResume({ agent: sh(':') })).result()).warnings;
    expect(await resume()).toEqual([]);

    await launch.exec(['sh', '-c', 'echo by hand >later']);
    const [warning = ''] = await resume();
    expect(git(snapshot?.repo, 'show', `${/refs\/slipway\/\S+/.exec(warning)?.[0]}:later`)).toBe('by hand');
  });

  localTest('cannot guard a nested repository from setup, and the resume says so', async () => {
    const launch = await site.start({ ...on(), setup: 'true', agent: sh('git init -q inner; touch inner/work') });
    await launch.result();
    const { warnings } = await (await launch.startResume({ agent: sh(':') })).result();
    expect(warnings).toContain('Nothing guards the work in these repositories from setup: inner.');
  });

  localTest('that failed keeps setup from running again, until the work is recorded', async () => {
    const agent = sh('echo mine >work; rm a.txt; mkfifo a.txt');
    const launch = await site.start({ ...on(), setup: 'git clean -fdq', agent });
    const { workspace = '' } = await launch.result();
    const resume = async () => (await launch.startResume({ agent: sh(':') })).result();
    expect((await resume()).failure).toMatchObject({ code: 'SNAPSHOT_FAILED', step: 'provision' });
    rmSync(join(workspace, 'a.txt'));
    const { snapshot, warnings } = await resume();
    expect(git(snapshot?.repo, 'show', `${/refs\/slipway\/\S+/.exec(warnings.join())?.[0]}:work`)).toBe('mine');
  });

  localTest(
    'brings back a removed workspace, at a commit that origin has lost, and each run keeps its own',
    async () => {
      const remote = site.remote();
      const target = on(remote);
      const launch = await site.start({
        ...target,
        pr: 7,
        keep: 'never',
        agent: sh('echo 1 >work; touch forced.log; git add -f forced.log; rm a.txt'),
      });
      const first = await launch.result();
      expect([first.workspaceRemoved, existsSync(first.workspace ?? '/')]).toEqual([true, false]);
      remote.commit('refs/pull/7/head', { moved: '' }, remote.root);
      remote.git('gc', '--quiet', '--prune=now');
      rmSync(site.home.mirror(target.repo), { recursive: true, force: true });

      const second = await (await launch.resume({ keep: 'worked', agent: sh('echo 2 >>work') })).result();
      expect(second).toMatchObject({
        state: 'completed',
        head: remote.pr,
        warnings: [expect.stringMatching(/recreated.*was restored/)],
      });
      expect([changes(second), show(first, 'work'), show(second, 'work')]).toEqual([changes(first), '1', '1\n2']);
      expect(git(second.workspace, 'rev-parse', 'HEAD')).toBe(remote.pr);
    },
  );

  test('carries outputs back, but none that is missing, too big, no file or outside', async () => {
    const outside = site.path();
    writeFileSync(outside, 'private');
    const agent = sh(
      `echo found >r.log; ln -s r.log alias; ln -s '${outside}' out; ln -s / root; head -c 200000 /dev/zero >big; mkfifo pipe; exit 1`,
    );
    const result = await site.run({
      ...on(),
      agent,
      outputs: ['r.log', 'alias', 'missing', 'out', `root${outside}`, 'big', 'pipe'],
    });
    expect(result.outputs).toEqual({ 'r.log': 'found\n', alias: 'found\n' });
    expect(
      result.warnings.map((warning) => /no such|leads out|over the limit|not a regular/.exec(warning)?.[0]),
    ).toEqual(['no such', 'leads out', 'leads out', 'over the limit', 'not a regular']);
  });
});

describe('a snapshot', () => {
  test('has its list capped in history, and whole on the host; and no later clone inherits it', async () => {
    const repo = site.remote().path;
    const { id, snapshot } = await site.run({ repo, agent: sh('for n in $(seq 300); do echo $n >file-$n; done') });
    expect([snapshot?.files.length, snapshot?.fileCount]).toEqual([200, 300]);
    expect(await site.slipway.get(id).diff({ stat: true })).toContain('300 files changed');
    expect((await site.run({ repo, agent: sh(`! git cat-file -e ${snapshot?.commit}`) })).state).toBe('completed');
  });

  test('names a submodule that was edited or moved, and not one that was left alone', async () => {
    const [remote, sub] = [site.remote(), site.remote()];
    const names = ['edited', 'moved', 'same'];
    const modules = names.map((name) => `[submodule "${name}"]\n\tpath = ${name}\n\turl = ${sub.path}\n`).join('');
    remote.commit(
      'refs/heads/main',
      { '.gitmodules': modules, ...Object.fromEntries(names.map((name) => [name, { submodule: sub.main }])) },
      remote.main,
    );
    const config = join(site.env.HOME ?? '', '.gitconfig');
    writeFileSync(config, `${readFileSync(config, 'utf8')}[protocol "file"]\n\tallow = always\n`);
    const result = await site.run({
      repo: remote.path,
      agent: sh('echo b >edited/a.txt; git -C moved commit -qm More --allow-empty'),
    });
    expect([result.snapshot?.omitted, changes(result)]).toEqual([['edited', 'moved'], []]);
  });
});
