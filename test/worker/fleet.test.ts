import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { ageOf } from '../../client/hosts.ts';
import type { Launch } from '../../client/index.ts';
import { slowTest } from '../support/executors.ts';
import { makeCertificate } from '../support/certificates.ts';
import { git, writeFiles } from '../support/git.ts';
import { connect } from '../support/sdk.ts';
import { sh, useSite, type Site } from '../support/site.ts';
import { onTerminal } from '../support/terminal.ts';
import { awaitFile, linesOf, until } from '../support/wait.ts';

const hostIdOf = ({ home }: Site) => readFileSync(home.hostId, 'utf8').trim();
const waits = (launch: Launch) => until(async () => (await launch.status()).waiting);

describe('two hosts with room for one launch each', () => {
  const env = { SLIPWAY_GATEWAY_TOKEN: 'the-token-of-the-fleet' };
  let tls: ReturnType<typeof makeCertificate>;
  const one = useSite({
    env,
    config: () => ({ maxLaunches: 1, gateway: { tls: (tls = makeCertificate(one.path())) } }),
  });
  const other = useSite({
    env,
    taskQueue: one.taskQueue,
    config: () => ({
      maxLaunches: 1,
      gateway: { tls },
      secrets: ['ONLY_THERE'],
      executors: { special: { type: 'docker', image: 'none', options: ['--no-such-option'] } },
    }),
  });
  const held = async (more = {}) => {
    const release = one.path();
    const launch = await one.slipway.launch({ repo: one.remote().path, agent: sh(awaitFile(release)), ...more });
    return { launch, release: () => (writeFileSync(release, ''), launch.result()) };
  };

  /** A host that has just filled up may still call a launch up, and send it back. */
  const standsInLine = ({ id }: Launch) =>
    until(async () => {
      const [step] = (await one.client.workflow.getHandle(id).describe()).raw.pendingActivities ?? [];
      return step && !step.lastStartedTime && ageOf(step.scheduledTime) > 500;
    });

  test('take one each, and the rest wait their turn, say so, and can be stopped meanwhile', async () => {
    const [first, second] = await Promise.all([held(), held()]);
    const order = one.path();
    const line = [];
    for (const name of ['stopped', 'a', 'b', 'c']) {
      const launch = await one.start({ repo: one.remote().path, agent: sh(`echo ${name} >>'${order}'`) });
      await standsInLine(launch);
      line.push(launch);
    }
    const [stopped] = line.splice(0, 1) as [Launch];
    expect((await one.cli(['status', stopped.id])).stdout).toMatch(/preparing\n +waiting .* has its maxLaunches of 1/);
    expect(await stopped.stop()).toMatchObject({ state: 'stopped', warnings: [] });

    const { hostId } = await first.release();
    const results = await Promise.all(line.map((launch) => launch.result()));
    expect(linesOf(order)).toEqual(['a', 'b', 'c']);
    expect(results.map((it) => [it.hostId, it.waiting])).toEqual(line.map(() => [hostId, undefined]));
    expect((await second.release()).hostId).not.toBe(hostId);
  });

  test('send a launch to the one that has its profile, and refuse one that neither has', async () => {
    const repo = one.remote().path;
    for (let count = 0; count < 4; count++) {
      const result = await one.run({ repo, executor: 'special', secrets: ['ONLY_THERE'] });
      expect(result).toMatchObject({ hostId: hostIdOf(other), failure: { code: 'PROVISION_FAILED' } });
    }
    const { failure } = await one.run({ repo, executor: 'specail' });
    expect(failure).toMatchObject({ code: 'INVALID_REQUEST', hint: expect.stringContaining('"special"') });
  });

  test("send a launch from another, and a rerun, to the source's host", async () => {
    const sources = await Promise.all([held({ setup: 'touch work' }), held({ setup: 'touch work' })]);
    for (const { id, hostId } of await Promise.all(sources.map(({ release }) => release()))) {
      const started = [
        await one.slipway.start({ from: id, agent: sh('test -f work') }),
        await one.slipway.get(id).rerun(),
      ];
      for (const launch of started) expect(await launch.result()).toMatchObject({ state: 'completed', hostId });
    }
  });

  test('serve a client on another machine, each through its own gateway, over TLS', async () => {
    const launches = await Promise.all([
      held({ setup: 'echo $SLIPWAY_ID | tee work' }),
      held({ setup: 'echo $SLIPWAY_ID | tee work' }),
    ]);
    const elsewhere = { SLIPWAY_HOME: one.path(), NODE_EXTRA_CA_CERTS: tls.certFile };
    const cli = (args: string[], more = {}) => one.cli(args, { env: { ...elsewhere, ...more } });
    for (const { launch } of launches) {
      const answers = await Promise.all([cli(['logs', launch.id]), cli(['exec', launch.id, '--', 'cat', 'work'])]);
      expect(answers.map(({ stdout }) => stdout)).toEqual([launch.id, launch.id]);
    }
    const [{ id, repo = '' }] = await Promise.all([launches[0].release(), launches[1].release()]);
    expect((await cli(['diff', id])).stdout).toContain(`+${id}`);
    expect((await cli(['logs', id], { NODE_EXTRA_CA_CERTS: '' })).stderr).toMatch(
      /^GATEWAY_UNAVAILABLE.*certificate.*\n.*NODE_EXTRA_CA_CERTS/,
    );
    expect((await cli(['logs', id], { SLIPWAY_GATEWAY_URL: 'http://gateway.invalid' })).stderr).toContain(
      'gets no token',
    );

    const into = one.path();
    git('/', 'clone', '--quiet', repo, into);
    const refused = await one.cli(['apply', id], { cwd: into, env: elsewhere });
    expect([refused.exitCode, refused.stderr]).toEqual([2, expect.stringContaining('--into')]);
    expect((await cli(['apply', id, '--into', into])).exitCode).toBe(0);
    expect(git(into, 'show', 'HEAD:work')).toBe(id);
  });

  test('let that client run, attach, open a shell, resume, push and remove', async () => {
    const [remote, id] = [one.remote(), one.id()];
    const elsewhere = { SLIPWAY_HOME: one.path(), NODE_EXTRA_CA_CERTS: tls.certFile };
    const cli = (...args: string[]) => one.cli(args, { env: elsewhere });
    expect((await cli('run', '--repo', remote.path, '--id', id, '--', 'echo', 'first')).stdout).toBe('first');

    const agent = { ...sh('echo Ready; read -r word; echo "$word" >>work'), interactive: true };
    await (await one.slipway.get(id).resume({ agent })).started();
    const shell = onTerminal(['shell', id], { ...one.env, ...elsewhere });
    await shell.shows(/[$#] /);
    shell.type('echo shell >work; exit\r');
    expect(await shell.exited).toBe(0);
    const attached = onTerminal(['attach', id], { ...one.env, ...elsewhere });
    await attached.shows('Ready');
    attached.type('attach\r');
    expect(await attached.exited).toBe(0);

    const { workspace = '' } = await one.slipway.get(id).result();
    await cli('push', id);
    expect(remote.git('show', `slipway/${id}:work`)).toBe('shell\nattach');
    await cli('rm', id);
    expect(existsSync(workspace)).toBe(false);
  });

  test('run an id once, also for a client that lets Temporal start it again, and resume it where it is', async () => {
    const [workflowId, ledger] = [one.id(), one.path()];
    const args = [{ repo: one.remote().path, agent: sh(`echo ran >>'${ledger}'`) }];
    const execute = () => one.client.workflow.execute('launch', { taskQueue: one.taskQueue, workflowId, args });
    const first = await execute();
    await until(async () => (await one.slipway.list({ state: 'completed' })).some(({ id }) => id === workflowId));
    for (let count = 0; count < 5; count++) expect((await execute()).hostId).toBe(first.hostId);
    expect(linesOf(ledger)).toEqual(['ran']);
    expect((await (await one.slipway.get(workflowId).resume()).result()).hostId).toBe(first.hostId);
  });

  test('are both counted by one `usage`', async () => {
    const { hosts, total } = await one.slipway.usage();
    const counts = [one, other].map(({ home }) => readdirSync(home.launches).length);
    expect([hosts.length, total.launches > Math.max(...counts)]).toEqual([2, true]);
  });

  test('are both reached by one gc', async () => {
    const launches = await Promise.all([held(), held()]);
    const results = await Promise.all(launches.map(({ release }) => release()));
    const { removed } = await one.slipway.gc({ olderThan: '0s' });
    expect(removed).toEqual(expect.arrayContaining(results.map(({ id }) => id)));
  });
});

describe('a host that has gone', () => {
  const site = useSite({ hasWorker: false });
  const special = { type: 'docker', image: 'none', options: ['--no-such-option'] } as const;
  const gone = useSite({ taskQueue: site.taskQueue, config: () => ({ executors: { special } }) });

  test("records a stop of its launch, and says so, although another host's worker is up", async () => {
    const launch = await gone.slipway.launch({ repo: site.remote().path, agent: sh('exec sleep 600') });
    await Promise.all([gone.killWorker('SIGTERM'), site.startWorker()]);
    expect(await launch.stop()).toMatchObject({
      state: 'running',
      warnings: [expect.stringContaining('No worker is up for this launch')],
    });
    await gone.startWorker();
    expect((await launch.result()).state).toBe('stopped');
  });

  test('has launches wait for its profile, also after the other host restarts, and they can be stopped', async () => {
    const draft = { repo: site.remote().path, executor: 'special' };
    await site.killWorker();
    await site.startWorker();
    await until(() => existsSync(site.home.fleet));
    await Promise.all([gone.killWorker(), site.killWorker()]);

    // On a task queue that the other has never polled, only the first host's own memory knows of it.
    const env = { SLIPWAY_TASK_QUEUE: site.id('moved') };
    await site.startWorker({ env });
    const slipway = await connect({ client: site.client, env: { ...site.env, ...env } });
    const launch = await slipway.start({ ...draft, agent: sh('true') });
    expect(await waits(launch)).toContain('does not have that executor');
    expect(await launch.stop()).toMatchObject({ state: 'stopped', warnings: [] });
    await site.killWorker();
  });

  slowTest('keeps its profile named `sandbox`, which the built-in one of another host does not replace', async () => {
    await Promise.all([gone.killWorker(), site.killWorker()]);
    writeFiles(gone.home.root, { 'config.yaml': JSON.stringify({ executors: { sandbox: special } }) });
    await gone.startWorker();
    await site.startWorker();
    await until(() => linesOf(site.home.fleet).join().includes('"sandbox"'));
    await gone.killWorker('SIGTERM');
    const launch = await site.start({ repo: site.remote().path, executor: 'sandbox' });
    expect(await waits(launch)).toContain('does not have that executor');
    await gone.startWorker();
    expect((await launch.result()).failure).toMatchObject({ code: 'PROVISION_FAILED' });
  });

  slowTest('does not hold up the stop of a launch that it had sent to wait', async () => {
    await Promise.all([gone.killWorker(), site.killWorker()]);
    writeFiles(gone.home.root, { 'config.yaml': 'minFreeDisk: 900TB' });
    await gone.startWorker();
    const launch = await gone.start({ repo: site.remote().path });
    await waits(launch);
    await gone.killWorker();
    writeFiles(site.home.root, { 'config.yaml': 'minFreeDisk: 900TB' });
    await site.startWorker();
    await launch.stop();
    expect(await launch.result()).toMatchObject({ state: 'stopped', warnings: [] });
  });
});
