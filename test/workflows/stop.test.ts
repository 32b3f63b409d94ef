import { existsSync, writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { describeOn, EACH_KIND, testOn } from '../support/executors.ts';
import { startForge } from '../support/forge.ts';
import { git } from '../support/git.ts';
import { sh, useSite } from '../support/site.ts';
import { awaitFile, isRunning, linesOf, pidIn, until } from '../support/wait.ts';

const site = useSite({ timing: { heartbeat: '2s', stopGrace: '2s' } });

/** Shell code that leaves a process which has left the group, its session and its parent. */
const daemon = (pidFile: string) =>
  `node -e 'const child = child_process.spawn("sleep", ["600"], { detached: true, stdio: "ignore" }); child.unref(); console.log(child.pid)' >'${pidFile}'`;

describeOn(EACH_KIND)('a stop on $executor', (subject) => {
  const localTest = testOn(subject, ['local']);
  const kindTest = testOn(subject, EACH_KIND);
  const onPr = () => ({ ...subject.on(site, site.remote()), pr: 7 });

  test('gives the agent TERM and time to clean up, and ends daemons and what has cleared its environment', async () => {
    const [said, agent, detached, bare] = [site.path(), site.path(), site.path(), site.path()];
    const script = `trap 'sleep 0.2; echo bye >"${said}"; exit 0' TERM; (env -i sleep 600 & echo $! >'${bare}'); echo $$ >'${agent}'; sleep 600 & wait`;
    const launch = await site.start({ ...onPr(), setup: daemon(detached), agent: sh(script) });
    const pids = await Promise.all([agent, detached, bare].map(pidIn));
    expect(pids.map(isRunning)).toEqual([true, true, true]);

    const result = await launch.stop();
    expect(result).toMatchObject({ state: 'stopped', agent: { exitCode: 0 } });
    expect([pids.filter(isRunning), linesOf(said), result.failure]).toEqual([[], ['bye'], undefined]);
    expect((await site.client.workflow.getHandle(launch.id).describe()).status.name).toBe('CANCELLED');
    expect(existsSync(result.workspace ?? '')).toBe(true);
  });

  localTest('during setup kills a script that ignores TERM, starts no agent, and releases the workspace', async () => {
    const pid = site.path();
    const launch = await site.start({ ...onPr(), setup: `trap '' TERM; echo $$ >'${pid}'; while :; do sleep 1; done` });
    const script = await pidIn(pid);
    await site.client.workflow.getHandle(launch.id).cancel();
    await expect(launch.started()).rejects.toMatchObject({ code: 'STOPPED' });
    expect(await launch.result()).toMatchObject({ state: 'stopped', workspaceRemoved: true });
    expect([isRunning(script), await site.activityNames(launch.id)]).toEqual([
      false,
      expect.not.arrayContaining(['startAgent']),
    ]);
  });

  localTest('ends the wait for a ref', async () => {
    const launch = await site.start({ ...onPr(), pr: 8, timeouts: { ref: '1h' } });
    for await (const { step } of launch.watch()) if (step === 'fetchRef') break;
    expect(await launch.stop()).toMatchObject({ state: 'stopped', warnings: [] });
  });

  kindTest('is done by the worker when the workflow is terminated', async () => {
    const [agent, detached] = [site.path(), site.path()];
    const launch = await site.start({
      ...onPr(),
      agent: sh(`${daemon(detached)}; echo $$ >'${agent}'; exec sleep 600`),
    });
    const pids = await Promise.all([agent, detached].map(pidIn));
    await site.client.workflow.getHandle(launch.id).terminate();
    await until(() => !pids.some(isRunning));
    const result = await until(async () => {
      const status = await launch.status();
      return status.agent && status;
    });
    expect(result).toMatchObject({
      state: 'stopped',
      agent: { signal: 'SIGTERM' },
      warnings: [expect.stringContaining('terminated')],
    });
  });
});

describeOn(['local'])('a snapshot on $executor', ({ on }) => {
  test('is taken of an agent that is stopped, and writes on its way out', async () => {
    const agent = sh("echo first >work; trap 'echo last >work; exit' TERM; echo ready; sleep 600 & wait");
    const launch = await site.start({ ...on(site, site.remote()), agent });
    await until(() => site.log(launch.id));
    await launch.stop();
    const { state, snapshot } = await launch.result();
    expect([state, git(snapshot?.repo, 'show', `${snapshot?.ref}:work`)]).toEqual(['stopped', 'last']);
  });
});

describe('a stop', () => {
  test('ends a clone that hangs, and a launch that waits for its turn behind it', async () => {
    const forge = await startForge(site.remotes);
    forge.isHanging = true;
    const repo = `${forge.url}/${basename(site.remote().path)}`;
    const first = await site.start({ repo, base: 'main' });
    await until(() => forge.asked.length > 0);
    const second = await site.start({ repo, base: 'main' });
    for await (const { step } of second.watch()) if (step === 'clone') break;
    expect([(await second.stop()).state, (await first.stop()).state]).toEqual(['stopped', 'stopped']);

    forge.isHanging = false;
    expect((await (await first.resume()).result()).state).toBe('completed');
    forge.close();
  });

  (process.platform === 'linux' ? test : test.skip)(
    'finds a daemon that has written a title over its environment',
    async () => {
      const pid = site.path();
      const setup = `perl -e 'use POSIX; fork and exit; setsid; $0 = "x" x 9999; open F, ">${pid}"; print F $$; close F; sleep 600' >/dev/null 2>&1`;
      await site.run({ repo: site.remote().path, setup, agent: sh(`until [ -s '${pid}' ]; do sleep 0.05; done`) });
      expect(isRunning(await pidIn(pid))).toBe(false);
    },
  );

  test('of a finished launch reports it, and of an unknown one says so', async () => {
    const result = await site.run({ repo: site.remote().path });
    expect(await site.slipway.get(result.id).stop()).toEqual(result);
    await expect(site.slipway.get(site.id()).stop()).rejects.toMatchObject({ code: 'LAUNCH_NOT_FOUND' });
  });

  test('leaves the other launches alone', async () => {
    const [release, repo] = [site.path(), site.remote().path];
    const [one, other] = await Promise.all(
      [1, 2].map(() => site.slipway.launch({ repo, agent: sh(awaitFile(release)) })),
    );
    await one?.stop();
    writeFileSync(release, '');
    expect((await other?.result())?.state).toBe('completed');
  });

  test('while no worker is up is kept for the next one, as are a termination and a stop before the first step', async () => {
    const [repo, ran, files] = [site.remote().path, site.path(), [site.path(), site.path()]];
    const [stopped, terminated] = await Promise.all(
      files.map((pid) => site.slipway.launch({ repo, agent: sh(`echo $$ >'${pid}'; exec sleep 600`) })),
    );
    const pids = await Promise.all(files.map(pidIn));
    await site.killWorker();

    const early = await site.start({ repo, agent: sh(`echo start >>'${ran}'`) });
    await site.client.workflow.getHandle(early.id).cancel();
    await site.client.workflow.getHandle(terminated?.id ?? '').terminate();
    expect(await stopped?.stop()).toMatchObject({
      state: 'running',
      warnings: [expect.stringContaining('No worker is up')],
    });
    expect(pids.map(isRunning)).toEqual([true, true]);
    // Not even its record is needed for that.
    writeFileSync(site.home.record(terminated?.id ?? ''), '');

    await site.startWorker();
    expect([(await stopped?.result())?.state, (await early.result()).state, linesOf(ran)]).toEqual([
      'stopped',
      'stopped',
      [],
    ]);
    await until(() => !pids.some(isRunning));
    expect([(await (await early.resume()).result()).state, linesOf(ran)]).toEqual(['completed', ['start']]);
  });
});
