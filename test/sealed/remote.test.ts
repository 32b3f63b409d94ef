import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import type { Launch } from '../../client/index.ts';
import { machineName } from '../../host/machines/drivers/names.ts';
import { describeOn, REMOTE, testOn, slowTest } from '../support/executors.ts';
import { git } from '../support/git.ts';
import { useManagedSite } from '../support/managed.ts';
import { pileUpPacks } from '../support/packs.ts';
import {
  containersOf,
  docker,
  DOCKER,
  killTransports,
  kubectl,
  KUBERNETES,
  podsOf,
  sshProfile,
} from '../support/remote.ts';
import { sh } from '../support/site.ts';
import { startSprites } from '../support/sprites.ts';
import { collect, until } from '../support/wait.ts';

const sprites = await startSprites();
afterAll(() => sprites.close());
const env = { UNRELATED_TOKEN: 'only-the-workers', SPRITES_TOKEN: sprites.token };
const { site, github } = useManagedSite({
  env,
  timing: { heartbeat: '2s' },
  config({ host, app, personalToken }) {
    site.env.TEAM_TOKEN = personalToken();
    const profiles = {
      docker: DOCKER,
      ssh: sshProfile(site),
      kubernetes: KUBERNETES,
      sprites: { type: 'sprites', tokenEnv: 'SPRITES_TOKEN', apiUrl: sprites.apiUrl },
    };
    const variants = Object.entries(profiles).flatMap(([name, profile]) => [
      [name, profile],
      [`${name}-there`, { ...profile, fetch: 'executor' }],
    ]);
    const others = {
      plain: { ...DOCKER, gitTokenEnv: 'TEAM_TOKEN' },
      offline: { ...DOCKER, network: 'none', user: '1234', cpus: '1.5' },
    };
    return { credentials: [{ host, app }], executors: { ...Object.fromEntries(variants), ...others } };
  },
});

/** Ends the worker's streams to its machines, as a broken network does, and returns their number. */
function cutStream(): number {
  return killTransports(JSON.parse(readFileSync(site.home.workerState, 'utf8')).process.pid) + sprites.cut();
}

const shell = async (launch: Launch, script: string) => (await launch.exec(['sh', '-ec', script])).stdout.trim();

const OVER_A_NETWORK = REMOTE.filter((executor) => executor !== 'sandbox');

describeOn(OVER_A_NETWORK, { appliesTo: OVER_A_NETWORK })('on $executor', (subject) => {
  const { executor } = subject;
  const dockerTest = testOn(subject, ['docker']);
  const spriteOf = (id: string) => machineName(readFileSync(site.home.hostId, 'utf8').trim(), id);
  async function machinesOf({ id, workspace = '' }: { id: string; workspace?: string }): Promise<string[]> {
    if (executor === 'sprites') return [spriteOf(id)].filter((name) => sprites.all.has(name));
    if (executor === 'ssh') return [dirname(workspace)].filter(existsSync);
    return (executor === 'docker' ? containersOf : podsOf)(site, id);
  }
  async function deleteMachine(launch: Launch) {
    const [name = ''] = await machinesOf(await launch.status());
    if (executor === 'docker') docker('rm', '--force', name);
    if (executor === 'kubernetes') kubectl('delete', 'pod', '--force', name);
    if (executor === 'sprites') await sprites.remove(name);
    if (executor === 'ssh') rmSync(name, { recursive: true });
  }

  test("a path on the worker's host is sent, and the work comes back: live, as a snapshot, and after the machine is deleted", async () => {
    const [remote, checkout] = [site.remote(), site.path('checkout')];
    git('/', 'clone', '--quiet', remote.path, checkout);
    const agent = sh('git fetch -q; ! git push -q origin HEAD:x 2>/dev/null; echo one >one.txt; echo ready; sleep 600');
    const launch = await site.slipway.launch({ repo: remote.path, executor, agent });
    await until(async () => (await site.log(launch.id)) === 'ready\n');
    expect(await launch.diff()).toContain('+one');
    const { workspace = '', snapshot } = await launch.stop();
    expect([existsSync(workspace), git(snapshot?.repo, 'show', `${snapshot?.commit}:one.txt`)]).toEqual([
      executor === 'ssh',
      'one',
    ]);

    await deleteMachine(launch);
    await expect(launch.exec(['true'])).rejects.toMatchObject({ code: 'NO_WORKSPACE' });
    remote.commit('refs/heads/main', { 'later.txt': '' }, remote.main);
    const again = await (await launch.resume({ agent: sh('cp one.txt two.txt') })).result();
    expect(again).toMatchObject({ head: remote.main, warnings: [expect.stringContaining('recreated')] });
    await expect(launch.rm()).rejects.toMatchObject({ code: 'UNSAVED_WORK' });
    await launch.apply({ into: checkout, verify: 'test -f two.txt' });
    expect(git(checkout, 'show', 'HEAD:two.txt')).toBe('one');
    await launch.rm();
    expect([await machinesOf(again), remote.git('branch', '--list', 'x')]).toEqual([[], '']);
  });

  dockerTest(
    'an agent is not disturbed by a cut stream or a killed worker, and its log has no gap and no repeat',
    async () => {
      const script = 'echo $$ >>starts; i=0; until [ -e stop ]; do echo $((i += 1)); sleep 0.02; done; wc -l <starts';
      const launch = await site.slipway.launch({
        repo: site.remote().path,
        executor,
        agent: sh(`${script} >count`),
        outputs: ['count'],
      });
      const logGrows = async () => {
        const { length } = await site.log(launch.id);
        await until(async () => (await site.log(launch.id)).length > length + 20);
      };
      const command = await launch.spawn({ command: ['sleep', '600'] });
      for (let cuts = 0; cuts < 6; cuts++) {
        await logGrows();
        await until(cutStream);
      }
      await expect(command.exited).rejects.toMatchObject({ code: 'GATEWAY_UNAVAILABLE' });
      await site.killWorker();
      await site.startWorker();
      await logGrows();
      await shell(launch, 'touch stop').catch(() => undefined);
      expect(await launch.result()).toMatchObject({ state: 'completed', outputs: { count: '1\n' } });
      const lines = (await site.log(launch.id)).trim().split('\n');
      expect(lines).toEqual(lines.map((_, at) => String(at + 1)));
    },
  );

  dockerTest('a stream that is cut in the middle of a fetch fails no step', async () => {
    const remote = github().repository();
    const asked = github().asked.length;
    github().isHanging = true;
    const launch = await site.start({ repo: remote.url, pr: 7, base: 'main', executor: `${executor}-there` });
    await until(() => github().asked.length > asked);
    github().isHanging = false;
    expect(cutStream()).toBeGreaterThan(0);
    const { failure, head } = await launch.result();
    expect([failure, head]).toEqual([undefined, remote.pr]);
  });

  dockerTest('an interactive agent has a real terminal, which is there to attach to after a cut', async () => {
    const agent = { ...sh('echo Ready; read -r word; stty size >"$word"'), interactive: true };
    const launch = await site.slipway.launch({ repo: site.remote().path, executor, agent, outputs: ['size'] });
    await until(async () => (await site.log(launch.id)).includes('Ready'));
    await until(cutStream);
    const terminal = await launch.attach({ size: { columns: 99, rows: 33 } });
    terminal.stdin.write('size\r');
    expect((await collect(terminal.stdout)).join('')).toContain('Ready');
    expect((await launch.result()).outputs).toEqual({ size: '33 99\n' });
  });

  dockerTest('a checkout that another user id owns is resumed as it is', async () => {
    const launch = await site.start({ repo: site.remote().path, executor, agent: sh('touch work; chown -R 4321 .') });
    await launch.result();
    const { snapshot, steps } = await (await launch.resume({ agent: sh('touch more') })).result();
    expect([snapshot?.fileCount, steps.some(({ name }) => name === 'clone')]).toEqual([2, false]);
  });

  dockerTest("a prepare script clones a path on the worker's host", async () => {
    const remote = site.remote();
    const prepare =
      'git clone -q --depth 1 --branch {{repository.branch}} {{repository.clone_url}} .\n{{repository.setup_script}}';
    const agent = sh('git diff --name-only origin/main...HEAD');
    const { id, head } = await site.run({ repo: remote.path, pr: 7, executor, prepare, setup: 'echo set up', agent });
    expect([head, await site.log(id)]).toEqual([remote.pr, 'set up\nfork.txt\n']);
  });

  testOn(subject, ['docker', 'ssh', 'kubernetes'])(
    'gc removes what a launch that is gone has left, and nothing else',
    async () => {
      const run = () => site.run({ repo: site.remote().path, executor, agent: sh('touch work') });
      const [lost, kept] = await Promise.all([run(), run()]);
      const strangers = docker(
        'create',
        '--label=slipway.host=another',
        `--label=slipway.launch=${lost.id}`,
        'bare',
        'sh',
      );
      writeFileSync(site.home.record(lost.id), '{');
      await site.slipway.get(lost.id).rm({ force: true });
      const isThere = async (result: typeof lost) => (await machinesOf(result)).length > 0;
      const leftovers = [{ id: executor === 'sprites' ? spriteOf(lost.id) : lost.id, executor }];
      expect([(await site.slipway.gc({ dryRun: true })).leftovers, await isThere(lost)]).toEqual([leftovers, true]);
      expect((await site.slipway.gc()).leftovers).toEqual(leftovers);
      expect([await isThere(lost), await isThere(kept), docker('rm', strangers)]).toEqual([false, true, strangers]);
    },
  );
});

test('a container with no network gets a private pull request, runs as its user within its limits, and has nothing of the host', async () => {
  const remote = github().repository();
  const launch = await site.slipway.launch({
    repo: remote.url,
    pr: 7,
    executor: 'offline',
    agent: sh('id -u; sleep 600'),
  });
  const [container] = JSON.parse(docker('inspect', ...(await containersOf(site, launch.id))));
  expect(container).toMatchObject({
    Mounts: [],
    HostConfig: { NanoCpus: 1.5e9, NetworkMode: 'none', Privileged: false },
  });
  expect(JSON.stringify(container) + (await shell(launch, 'cat /proc/*/environ'))).not.toMatch(
    /ghs_|pat_|only-the-workers/,
  );
  expect([(await launch.stop()).head, await site.log(launch.id)]).toEqual([remote.pr, '1234\n']);
});

slowTest("an SSH host's copy of a mirror follows a repack, and an earlier workspace there stays whole", async () => {
  const remote = site.remote();
  const draft = { repo: remote.path, executor: 'ssh', agent: sh('git fetch --quiet; git fsck --full') };
  const earlier = await site.start(draft);
  await earlier.result();
  const { head, packs } = await pileUpPacks(site, remote);
  await site.run(draft);
  await until(() => packs().length <= 2);
  expect(await site.run(draft)).toMatchObject({ state: 'completed', head });
  expect((await (await earlier.resume()).result()).state).toBe('completed');
});

test("a profile's plain token serves git with no shim, is masked, and does not reach a pull request", async () => {
  const remote = github().repository();
  const report = 'echo "${TEAM_TOKEN-none} ${SLIPWAY_SHIMS-none} ${BASH_ENV-none}"';
  const [own, pull] = await Promise.all([
    site.run({ repo: remote.url, executor: 'plain', agent: sh(`git push -q origin HEAD:refs/heads/x; ${report}`) }),
    site.run({ repo: remote.url, executor: 'plain', pr: 7, agent: sh(report) }),
  ]);
  expect([await site.log(own.id), await site.log(pull.id)]).toEqual(['*** none none\n', 'none none none\n']);
  expect(github().state.minted.filter(({ repositories }) => repositories?.includes(remote.name))).toEqual([]);
});

test('where the delivered terminal code does not fit the machine, `script` gives the terminal', async () => {
  const launch = await site.start({
    repo: site.remote().path,
    executor: 'docker',
    agent: sh('rm -r /var/tmp/slipway/agentctl/*/node_modules'),
  });
  await launch.result();
  const script =
    'stty size; until [ "$(stty size)" = "20 70" ]; do sleep 0.05; done; trap "exit 7" INT; echo waiting; while :; do sleep 0.1; done';
  const terminal = await launch.shell({ command: ['sh', '-c', script], size: { columns: 90, rows: 30 } });
  let screen = '';
  terminal.stdout.on('data', (text) => (screen += text));
  await until(() => screen.includes('30 90'));
  terminal.resize({ columns: 70, rows: 20 });
  await until(() => screen.includes('waiting'));
  terminal.stdin.write('\x03');
  expect(await terminal.exited).toEqual({ exitCode: 7 });
});
