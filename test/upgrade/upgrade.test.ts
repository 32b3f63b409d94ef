// One file, so that each release is built once and its worker is started once.
import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { connect, type Result, type Slipway } from '../../client/index.ts';
import { startForge, type Forge } from '../support/forge.ts';
import { git } from '../support/git.ts';
import { awaitFile, isRunning, pidIn, until } from '../support/wait.ts';
import { useInstallation } from './installation.ts';
import { buildRelease, CURRENT, RELEASES } from './releases.ts';
import { readRoutes } from './surface/gateway.ts';
import { readSurface, type Surface } from './surface/index.ts';

const BUILD_TIMEOUT_MS = 600_000;

const sh = (script: string) => ['sh', '-c', script];
const read = (folder: string | undefined, file: string) => readFileSync(join(folder ?? '', file), 'utf8');

describe.each(RELEASES)('after an upgrade from $version', ({ commit }) => {
  let release: string;
  let forge: Forge | undefined;
  let slipway: Slipway;

  // Registered first, so that it runs before the sandbox is removed.
  afterAll(async () => {
    await slipway?.close();
    await installation.stopWorker();
    forge?.close();
  });
  const installation = useInstallation();
  const { cli, json, path } = installation;

  const origin = installation.remote();
  const cloneOrigin = () => {
    const checkout = path('checkout');
    git('/', 'clone', '--quiet', origin.path, checkout);
    return checkout;
  };
  const [worktreeCheckout, appliedCheckout] = [cloneOrigin(), cloneOrigin()];
  const [finishFile, runningPid, stoppedPid, warmRuns] = [path(), path(), path(), path()];
  const warmScript = `echo ran >>'${warmRuns}'; echo installed >dependencies.log`;

  /** What the release reported for each of its launches, just before the upgrade. */
  let before: Record<'finished' | 'applied' | 'failed' | 'worktree' | 'running' | 'stopped', Result>;
  let releaseRoutes: string[];
  let currentRoutes: string[];

  beforeAll(async () => {
    release = await buildRelease(commit);
  }, BUILD_TIMEOUT_MS);

  beforeAll(async () => {
    // The forge accepts only this token, and git can get it only from the worker's credential broker.
    const [token, tokenFile] = [randomUUID(), path('token')];
    forge = Object.assign(await startForge(dirname(origin.path)), { login: `x-access-token:${token}` });
    writeFileSync(tokenFile, token);
    installation.writeConfig({ credentials: [{ host: forge.host, tokenFile }], spares: { count: 0 } });
    origin.git('branch', 'feature', origin.main);
    await installation.startWorker(release);

    const start = (command: string, flags: string[], agent: string): Promise<Result> =>
      json(release, command, ...flags, '--', ...sh(agent));
    const fromOrigin = ['--repo', origin.path];
    before = {
      finished: await start(
        'run',
        [...fromOrigin, '--branch', 'feature', '--setup', 'echo setup', '--env', 'GREETING=hello'],
        'echo one | tee work.txt; rm a.txt',
      ),
      applied: await start('run', fromOrigin, 'echo applied >work.txt'),
      failed: await start('run', [...fromOrigin, '--pr', '7', '--setup', 'echo broken; exit 1'], 'tee work <fork.txt'),
      worktree: await start('run', ['--repo', worktreeCheckout, '--executor', 'worktree'], 'echo edited >a.txt'),
      running: await start(
        'launch',
        ['--repo', `${forge.url}/${basename(origin.path)}`],
        `echo before | tee work.txt; echo $$ >>'${runningPid}'; ${awaitFile(finishFile)}
         git fetch --quiet origin late && git show FETCH_HEAD:late.txt | tee -a work.txt`,
      ),
      stopped: await start(
        'launch',
        fromOrigin,
        `echo unfinished >work.txt; echo $$ >'${stoppedPid}'; exec sleep 3600`,
      ),
    };
    await cli(release, 'apply', before.applied.id, '--into', appliedCheckout);
    await cli(release, 'warm', ...fromOrigin, '--warm', warmScript, '--count', '1');
    await Promise.all([runningPid, stoppedPid].map(pidIn));
    releaseRoutes = await readRoutes(release, installation.gateway(), before.finished.id);

    await installation.stopWorker();
    await installation.startWorker(CURRENT);
    slipway = await connect({ env: installation.env });
    currentRoutes = await readRoutes(release, installation.gateway(), before.finished.id);
  }, BUILD_TIMEOUT_MS);

  describe("the release's launches", () => {
    test('are listed', async () => {
      const states = (await slipway.list()).map(({ id, state }) => ({ id, state }));
      expect(states).toEqual(expect.arrayContaining(Object.values(before).map(({ id, state }) => ({ id, state }))));
    });

    test('are counted by `usage`, and one that is running refuses a message and shows its activity', async () => {
      expect((await slipway.usage()).total).toMatchObject({ launches: 6, runs: 6, usd: { known: 0, unknownRuns: 5 } });
      const running = slipway.get(before.running.id);
      await expect(running.send('More')).rejects.toThrow('An older worker started');
      expect((await running.status()).activity?.lastAction).toBe('before');
    });

    test('a finished launch works with status, logs, diff, exec, push, resume, apply and rm', async () => {
      const { id, workspace } = before.finished;
      expect(before.finished).toMatchObject({ state: 'completed', head: origin.main, snapshot: { fileCount: 2 } });
      expect(await json(CURRENT, 'status', id)).toMatchObject(before.finished);
      expect(await json(CURRENT, 'logs', id)).toMatchObject([
        { source: 'setup', stream: 'stdout', text: 'setup\n' },
        { source: 'agent', stream: 'stdout', text: 'one\n' },
      ]);
      expect(await cli(CURRENT, 'diff', id)).toMatch(/^--- a\/a\.txt$.*^-a$.*^\+\+\+ b\/work\.txt$.*^\+one$/ms);
      expect(await cli(CURRENT, 'exec', id, '--', ...sh('echo $GREETING; cat work.txt'))).toBe('hello\none');

      const pushed = await json(CURRENT, 'push', id);
      expect(origin.git('log', '-1', '--format=%H %P', 'feature')).toBe(`${pushed.commit} ${origin.main}`);
      expect(origin.git('diff', '--name-status', 'main', 'feature')).toBe('D\ta.txt\nA\twork.txt');
      expect(origin.git('show', 'feature:work.txt')).toBe('one');

      const resumed = await json(CURRENT, 'resume', id, '--', ...sh('echo $GREETING >>work.txt'));
      expect(resumed).toMatchObject({ state: 'completed', run: 2, head: origin.main, workspace });

      const checkout = cloneOrigin();
      const applied = await json(CURRENT, 'apply', id, '--into', checkout);
      expect(git(checkout, 'log', '-1', '--format=%H %P')).toBe(`${applied.commit} ${origin.main}`);
      expect(read(checkout, 'work.txt')).toBe('one\nhello\n');

      expect(await json(CURRENT, 'rm', id)).toMatchObject({ removed: true });
      expect(existsSync(workspace ?? '')).toBe(false);
      await expect(slipway.get(id).status()).rejects.toMatchObject({ code: 'LAUNCH_NOT_FOUND' });
    });

    test('work that the release applied is not applied again, and can be removed without force', async () => {
      const launch = slipway.get(before.applied.id);
      expect(await launch.apply({ into: appliedCheckout })).toMatchObject({ fileCount: 0 });
      expect(git(appliedCheckout, 'rev-parse', 'HEAD^')).toBe(origin.main);
      expect(read(appliedCheckout, 'work.txt')).toBe('applied\n');
      expect(await launch.rm()).toMatchObject({ removed: true });
    });

    test('a failed launch keeps its failure and its log, and resumes with its original agent', async () => {
      const launch = slipway.get(before.failed.id);
      expect(before.failed).toMatchObject({ state: 'failed', failure: { code: 'SETUP_FAILED', output: 'broken' } });
      expect(await launch.status()).toMatchObject(before.failed);
      expect(await text(launch.logs())).toBe('broken\n');

      await launch.resume({ setup: 'echo repaired' });
      expect(await launch.result()).toMatchObject({ state: 'completed', run: 2, head: origin.pr });
      expect(await text(launch.logs())).toBe('broken\nrepaired\nfrom a fork\n');
      expect(await launch.diff()).toMatch(/^\+from a fork$/m);
    });

    test("a launch in a worktree is resumed, applied to the user's checkout, and removed with its branch", async () => {
      const { id, workspace = '', branch = '' } = before.worktree;
      const launch = slipway.get(id);
      expect(await launch.status()).toMatchObject({ ...before.worktree, state: 'completed', executor: 'worktree' });
      expect(await launch.diff()).toMatch(/^-a\n\+edited$/m);
      expect(await launch.exec(['git', 'branch', '--show-current'])).toMatchObject({ stdout: `${branch}\n` });
      await expect(launch.rm()).rejects.toMatchObject({ code: 'UNSAVED_WORK' });

      await launch.resume({ agent: { command: sh('echo again >>a.txt') } });
      expect(await launch.result()).toMatchObject({ state: 'completed', run: 2, workspace });
      const applied = await launch.apply();
      expect(git(worktreeCheckout, 'log', '-1', '--format=%H %P')).toBe(`${applied.commit} ${origin.main}`);
      expect(read(worktreeCheckout, 'a.txt')).toBe('edited\nagain\n');

      expect(await launch.rm()).toMatchObject({ removed: true, branchKept: false });
      expect(existsSync(workspace)).toBe(false);
      expect(git(worktreeCheckout, 'worktree', 'list')).not.toContain(workspace);
      expect(git(worktreeCheckout, 'branch', '--list', branch)).toBe('');
    });

    test("a running agent keeps the release's agentctl and its credentials, and the new worker records its work", async () => {
      const launch = slipway.get(before.running.id);
      const agent = await pidIn(runningPid);
      expect(await launch.status()).toMatchObject({ state: 'running', credentials: 'managed' });
      expect(await text(launch.logs())).toBe('before\n');
      expect(await launch.diff()).toMatch(/^\+before$/m);
      const agentctl = await launch.exec(sh(`ps -ww -o args= -p $(ps -o ppid= -p ${agent})`));
      expect(agentctl.stdout).toContain(join(release, 'dist'));
      expect(await launch.exec(sh('cat work.txt; echo exec >exec.txt'))).toMatchObject({ stdout: 'before\n' });

      // This branch is new, so the agent can get it only with a token from the new worker.
      origin.commit('refs/heads/late', { 'late.txt': 'after\n' }, origin.main);
      writeFileSync(finishFile, '');
      const { snapshot, ...result } = await launch.result();
      expect(result).toMatchObject({ state: 'completed', run: 1, agent: { exitCode: 0 }, warnings: [] });
      expect(readFileSync(runningPid, 'utf8')).toBe(`${agent}\n`);
      expect(await text(launch.logs())).toBe('before\nafter\n');
      expect(git(snapshot?.repo, 'rev-parse', `${snapshot?.ref}^`)).toBe(origin.main);
      expect(git(snapshot?.repo, 'show', `${snapshot?.ref}:work.txt`)).toBe('before\nafter');

      const { branch } = await launch.push();
      expect(origin.git('show', `${branch}:work.txt`, `${branch}:exec.txt`)).toBe('before\nafter\nexec');
      expect(await launch.rm()).toMatchObject({ removed: true });
    });

    test('a running agent can be stopped, and its work is recorded', async () => {
      const agent = await pidIn(stoppedPid);
      expect(isRunning(agent)).toBe(true);
      const { state, snapshot } = await slipway.get(before.stopped.id).stop();
      expect(state).toBe('stopped');
      expect(git(snapshot?.repo, 'show', `${snapshot?.ref}:work.txt`)).toBe('unfinished');
      await until(() => !isRunning(agent));
    });

    test("a new launch takes the release's spare workspace", async () => {
      const agent = { command: ['cat', 'dependencies.log'] };
      const launch = await slipway.launch({ repo: origin.path, warm: { script: warmScript }, agent });
      expect(await launch.result()).toMatchObject({ state: 'completed', warm: { spare: true, ran: false } });
      expect(await text(launch.logs())).toBe('installed\n');
      expect(readFileSync(warmRuns, 'utf8')).toBe('ran\n');
    });
  });

  describe("the release's client, against the current worker", () => {
    test('its SDK takes a launch from start to removal, and reports failures', async () => {
      const [id, checkout] = [`sdk-${randomUUID()}`, cloneOrigin()];
      const script = join(import.meta.dirname, 'use-sdk.js');
      const returned = JSON.parse((await installation.node([script, release, id, origin.path, checkout])).stdout);
      expect(returned).toMatchObject({
        result: { state: 'completed', head: origin.main, snapshot: { files: [{ path: 'work.txt', status: 'added' }] } },
        diff: expect.stringMatching(/^\+one$/m),
        exec: { stdout: 'one\n', exitCode: 4 },
        refusedRm: { isLaunchFailure: true, code: 'UNSAVED_WORK' },
        resumed: { state: 'running', run: 2 },
        stopped: { state: 'stopped', run: 2 },
        logs: 'one\ntwo\n',
        list: [{ id, state: 'stopped' }],
        apply: { commit: git(checkout, 'rev-parse', 'HEAD') },
        rm: { removed: true },
        failure: { isLaunchFailure: true, code: 'REF_NOT_FOUND' },
      });
      expect(read(checkout, 'work.txt')).toBe('one\ntwo\n');
      expect(origin.git('rev-parse', returned.push.branch)).toBe(returned.push.commit);
      expect(origin.git('show', `${returned.push.commit}:work.txt`)).toBe('one\ntwo');
    });

    test("its command line runs a launch, and shows the agent's output", async () => {
      const id = `cli-${randomUUID()}`;
      const flags = ['--id', id, '--repo', origin.path, '--pr', '7', '--expect-sha', origin.pr];
      expect(await cli(release, 'run', ...flags, '--', ...sh('git rev-parse HEAD | tee head'))).toBe(origin.pr);
      expect(await cli(release, 'exec', id, '--', 'cat', 'head')).toBe(origin.pr);
      expect(await slipway.get(id).status()).toMatchObject(await json(release, 'status', id));
    });
  });

  describe("the release's public surface", () => {
    type Kind = keyof Surface | 'routes';
    let released: Record<Kind, string[]>;
    let current: Record<Kind, string[]>;

    beforeAll(async () => {
      released = { ...(await readSurface(release, installation.node)), routes: releaseRoutes };
      current = { ...(await readSurface(CURRENT, installation.node)), routes: currentRoutes };
    });

    /** One known line of each kind, so that a reader that finds nothing cannot pass. */
    const samples: Record<Kind, string> = {
      entryPoints: 'slipway/worker',
      exports: 'slipway/worktrees.create()',
      types: 'slipway/worker.WorkerConfig.executors[key].type: "docker"',
      methods: 'get().resume()',
      commands: 'run --expect-sha VALUE',
      schemas: 'result.snapshot.files[].status may be "added"',
      defaults: 'config.timing.drain = "5s"',
      failureCodes: 'HEAD_MISMATCH',
      workflows: 'resume',
      messages: 'Update started',
      routes: 'GET /launches/ID/diff: text/x-diff',
    };

    test.each(Object.keys(samples) as Kind[])('has lost none of its %s', (kind) => {
      expect(released[kind]).toContain(samples[kind]);
      const kept = new Set(current[kind]);
      expect(released[kind].filter((line) => !kept.has(line))).toEqual([]);
    });
  });
});
