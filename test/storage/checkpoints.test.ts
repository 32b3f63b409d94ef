import { existsSync, readdirSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { skipWhileIdle } from '../../host/checkpoints/idle.ts';
import { localMachine } from '../../system/local-machine.ts';
import { describeOn, EVERY_EXECUTOR, testOn } from '../support/executors.ts';
import { git, writeFiles } from '../support/git.ts';
import { sh, useInProcessSite } from '../support/site.ts';
import { checkpointWith, fileOf, recordOf } from '../support/storage.ts';
import { awaitFile, until } from '../support/wait.ts';

const site = useInProcessSite({
  timing: { checkpoint: '200ms' },
  env: { DEPLOY_TOKEN: 'a-secret-of-the-worker' },
  config: () => ({ secrets: ['DEPLOY_TOKEN'], snapshots: { maxSize: '1MB' } }),
});

/** The workspace goes at once, so that no checkpoint sees half of it. */
const LOSE_WORKSPACE = 'mv "$PWD" "$PWD.lost"; exit 1';

describeOn(EVERY_EXECUTOR)('on $executor', (subject) => {
  test('the last checkpoint is the snapshot of a workspace that is lost, and a resume starts from it', async () => {
    const state = 'git hash-object "$(git rev-parse --git-path index)"; git rev-parse HEAD; git for-each-ref';
    const agent = sh(`
      echo first >first.txt; git add first.txt; git commit -qm 'A commit of the agent'; before=$(${state})
      (umask 333; : >.mount-point); echo one >one.txt; ${awaitFile('next.log')}
      echo two >two.txt; rm one.txt; ${awaitFile('end.log')}
      [ "$before" = "$(${state})" ] && echo undisturbed; ${LOSE_WORKSPACE}`);
    const remote = site.remote();
    const launch = await site.slipway.launch({ ...subject.on(site, remote), agent });
    await checkpointWith(site.home, launch.id, 'one.txt');
    await launch.exec(['touch', 'next.log']);
    await until(async () => (await checkpointWith(site.home, launch.id, 'two.txt')).snapshot.fileCount === 2);
    await launch.exec(['touch', 'end.log']).catch(() => undefined);

    const { failure, snapshot, checkpoint, warnings, steps } = await launch.result();
    expect([failure?.code, await site.log(launch.id)]).toEqual(['AGENT_FAILED', 'undisturbed\n']);
    expect([snapshot?.files.map(({ path }) => path), fileOf(snapshot, 'two.txt')]).toEqual([
      ['first.txt', 'two.txt'],
      'two',
    ]);
    expect(warnings).toEqual([
      expect.stringContaining(`checkpoint of ${checkpoint?.takenAt}, ${checkpoint?.ageSeconds} s before`),
    ]);
    expect(steps.map(({ name }) => name).slice(-3)).toEqual(['startAgent', 'awaitAgent', 'failLaunch']);

    const pushed = await launch.push({ commits: true });
    expect(remote.git('log', '--format=%s', `main..${pushed.commit}`)).toContain('A commit of the agent');
    expect(pushed.warnings).toEqual([expect.stringContaining('The snapshot is a checkpoint of')]);
    if (subject.executor === 'worktree') return;
    const again = await (await launch.resume({ agent: sh('cat first.txt two.txt >both.txt') })).result();
    expect(fileOf(again.snapshot, 'both.txt')).toBe('first\ntwo');
  });

  testOn(subject, ['local'])(
    'only the last few are kept, none of an unchanged tree, and none after the snapshot',
    async () => {
      const launch = await site.slipway.launch({ ...subject.on(site, site.remote()), agent: sh(awaitFile('end.log')) });
      for (let count = 0; count < 7; count++) {
        await launch.exec(['touch', `${count}.txt`]);
        expect((await checkpointWith(site.home, launch.id, `${count}.txt`)).number).toBe(count);
      }
      await until(() => readdirSync(site.home.checkpoints(launch.id)).join() === '1,2');
      await launch.exec(['touch', 'end.log']).catch(() => undefined);
      const { snapshot, checkpoint, warnings } = await launch.result();
      expect([snapshot?.fileCount, checkpoint, warnings]).toEqual([7, undefined, []]);
      expect([existsSync(site.home.checkpoints(launch.id)), recordOf(site.home, launch.id).checkpoint]).toEqual([
        false,
        undefined,
      ]);
      expect(git(snapshot?.repo, 'for-each-ref', 'refs/slipway/snapshots').split('\n')).toHaveLength(1);
    },
  );
});

test('an agent that succeeds without its workspace does not complete, and its checkpoint passes the same gate', async () => {
  const release = site.path();
  const agent = sh(`echo "$DEPLOY_TOKEN" >leak.txt; ${awaitFile(release)}; mv "$PWD" "$PWD.lost"`);
  const launch = await site.slipway.launch({ repo: site.remote().path, secrets: ['DEPLOY_TOKEN'], agent });
  await until(
    async () => (await checkpointWith(site.home, launch.id, 'leak.txt')).snapshot.work.secretLocations.length,
  );
  writeFileSync(release, '');
  expect(await launch.result()).toMatchObject({ failure: { code: 'SNAPSHOT_FAILED' }, snapshot: { fileCount: 1 } });
  await expect(launch.push()).rejects.toMatchObject({ code: 'UNSAFE_WORK' });
});

test('a checkpoint that fails is one warning, and the last good one is restored if the workspace goes later', async () => {
  const [grow, release] = [site.path(), site.path()];
  const agent = sh(`echo work >work.txt; ${awaitFile(grow)}; truncate -s 2M large; ${awaitFile(release)}`);
  const launch = await site.slipway.launch({ repo: site.remote().path, agent });
  await checkpointWith(site.home, launch.id, 'work.txt');
  writeFileSync(grow, '');
  await until(() => site.workerLog().split('A checkpoint failed').length > 2);
  writeFileSync(release, '');
  const { failure, warnings, workspace = '' } = await launch.result();
  expect([failure?.code, warnings]).toEqual([
    'SNAPSHOT_FAILED',
    [expect.stringMatching(/^A checkpoint failed: .*over the limit/)],
  ]);

  rmSync(workspace, { recursive: true });
  const { snapshot } = await (await launch.resume({ agent: sh('true') })).result();
  expect(snapshot?.files).toEqual([{ path: 'work.txt', status: 'added' }]);
});

test('an idle workspace gets no further checkpoint, until anything in it changes', async () => {
  const [workspace, scratch] = [site.path(), site.path()];
  writeFiles(workspace, { 'folder/kept': 'old', 'folder/deleted': '' });
  const idle = skipWhileIdle({ machine: localMachine(process.env), workspace, location: { scratch } });
  let taken = 0;
  const countCheckpoints = async () => {
    taken = 0;
    for (let tick = 0; tick < 5; tick++) await idle.takeUnlessIdle(new AbortController().signal, async () => !++taken);
    return taken;
  };
  await idle.mark();
  expect(await countCheckpoints()).toBe(1);
  const changes = [
    () => writeFileSync(`${workspace}/folder/kept`, 'new'),
    () => utimesSync(`${workspace}/folder/kept`, 0, 0),
    () => rmSync(`${workspace}/folder/deleted`),
  ];
  for (const change of changes) {
    change();
    expect(await countCheckpoints()).toBe(2);
  }
});
