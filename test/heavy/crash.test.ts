import { existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, test } from '@jest/globals';
import { liveProcesses } from '../../system/process-table.ts';
import { LOCAL, SUBJECTS, type Subject } from '../support/executors.ts';
import { git } from '../support/git.ts';
import { which, writeProgram } from '../support/programs.ts';
import { ROOT } from '../support/sandbox.ts';
import { sh, useSite } from '../support/site.ts';
import { awaitFile, isRunning, linesOf, pidIn, until } from '../support/wait.ts';

const site = useSite({ hasWorker: false, timing: { heartbeat: '3s' } });
afterEach(() => site.killWorker());
const HOLDING_WORKER = [join(ROOT, 'test/support/holding-worker.js')];
const STEPS = [
  'pickHost',
  'provision',
  'clone',
  'fetchRef',
  'verifyHead',
  'runSetup',
  'startAgent',
  'awaitAgent',
  'snapshot',
  'failLaunch',
];
const PREPARE = 'git clone --quiet {{repository.clone_url}} .\n{{repository.setup_script}}';

interface Case {
  id: string;
  subject: Subject;
  /** Run inside the launch's scripts, by their name. */
  extra?: { prepare?: string; setup?: string; agent?: string };
}

/** Starts a launch per case, kills the worker once each has made its file in `held`, and holds each to its promise. */
async function crash(
  cases: Case[],
  held: string,
  worker: Parameters<typeof site.startWorker>[0],
  afterKill?: () => void,
) {
  mkdirSync(held, { recursive: true });
  await site.startWorker(worker);
  const launches = [];
  for (const { id, subject, extra = {} } of cases) {
    const [remote, starts] = [site.remote(), site.path()];
    const script = (name: keyof typeof extra) => `echo ${name} >>'${starts}'\n${extra[name] ?? ''}\n`;
    const isFailing = id.includes('failLaunch');
    const agent = sh(`${script('agent')}echo work >work.txt; exit ${isFailing ? 3 : 0}`);
    const prepare = extra.prepare === undefined ? undefined : script('prepare') + PREPARE;
    const launch = await site.start({ ...subject.on(site, remote), id, pr: 7, prepare, setup: script('setup'), agent });
    launches.push({ launch, remote, starts, isFailing, scripts: [...(prepare ? ['prepare'] : []), 'setup', 'agent'] });
  }
  await until(() => cases.every(({ id }) => existsSync(join(held, id))));
  // A script can be under way before the step that waits for it is.
  await until(() =>
    cases.every(
      ({ id }) =>
        !id.startsWith('during') ||
        linesOf(site.home.record(id))
          .join()
          .includes(`"name": "${id.split('-')[1]}"`),
    ),
  );
  await site.killWorker();
  afterKill?.();
  await site.startWorker();

  for (const { launch, remote, starts, isFailing, scripts } of launches) {
    const { id, state, failure, head, workspace, warnings } = await launch.result();
    const wanted = isFailing ? { state: 'failed', code: 'AGENT_FAILED' } : { state: 'completed', code: undefined };
    const seen = { id, state, code: failure?.code, head, starts: linesOf(starts), warnings };
    expect(seen).toEqual({ id, ...wanted, head: remote.pr, starts: scripts, warnings: [] });
    expect([git(workspace, 'rev-parse', 'HEAD'), git(workspace, 'status', '--porcelain')]).toEqual([
      remote.pr,
      '?? work.txt',
    ]);
    const step = id.split('-')[1];
    expect(await site.activities(id)).toContainEqual({ name: step, summary: expect.stringContaining('(reattached)') });
  }
}

describe.each(SUBJECTS)('a worker that is killed, on $executor', (subject) => {
  test.each([
    ['before', 'before each step', STEPS],
    ['unrecorded', "between each step's effect and its record", STEPS.slice(1)],
    ['after', "between each step's record and its report", STEPS],
  ])('%s: %s, loses nothing and repeats nothing', async (moment, _, steps) => {
    const held = site.path();
    const cases = steps.map((step) => ({ id: site.id(`${moment}-${step}`), subject }));
    await crash(cases, held, { program: HOLDING_WORKER, env: { HELD: held } });
  });

  test('in the middle of git, the setup script and the agent, ends the git that it left and joins the rest', async () => {
    const [held, release, bin] = [site.path(), site.path(), site.path()];
    const cases = ['fetchRef', 'verifyHead', 'runSetup', 'awaitAgent'].map((step) => ({
      id: site.id(`during-${step}`),
      subject,
    }));
    const [checkingOut, verifying, settingUp, working] = cases.map(({ id }) => id);
    const wait = (id = '') => `touch '${held}/${id}'; ${awaitFile(release)}`;
    const hang = (id = '') => `echo $$ >'${held}/${id}'; exec sleep 600`;
    // A checkout that has its lock, and half of one file.
    const halfway = `cd "$3"; touch "$('${which('git')}' rev-parse --git-path index.lock)"; printf half >fork.txt`;
    const script = `case "$*" in
      *${checkingOut}*' switch '*) ${halfway}; ${hang(checkingOut)} ;;
      *${verifying}*'%(HEAD)'*) ${hang(verifying)} ;;
    esac; exec '${which('git')}' "$@"`;
    writeProgram(bin, 'git', script);

    const extras = [{}, {}, { setup: wait(settingUp) }, { agent: wait(working) }];
    const env = { PATH: `${bin}:${site.env.PATH ?? ''}` };
    await crash(
      cases.map((it, index) => ({ ...it, extra: extras[index] })),
      held,
      { env },
      () => writeFileSync(release, ''),
    );
    const orphans = await Promise.all([checkingOut, verifying].map((id = '') => pidIn(join(held, id))));
    expect(orphans.filter(isRunning)).toEqual([]);
  });
});

describe('a worker that is killed', () => {
  const subject = LOCAL;

  test('in a clone makes it again, and joins a prepare script before its gate and after', async () => {
    const [held, release, bin] = [site.path(), site.path(), site.path()];
    const [copying = '', early = '', late = ''] = ['clone', 'clone', 'runSetup'].map((step) =>
      site.id(`during-${step}`),
    );
    const wait = (id: string) => `touch '${held}/${id}'; ${awaitFile(release)}`;
    writeProgram(
      bin,
      'git',
      `case "$*" in *' init '*${copying}*) touch '${site.home.workspace(copying)}/junk' '${held}/${copying}'; exec sleep 600; esac; exec '${which('git')}' "$@"`,
    );
    const cases = [
      { id: copying, subject },
      { id: early, subject, extra: { prepare: wait(early) } },
      { id: late, subject, extra: { prepare: '', setup: wait(late) } },
    ];
    await crash(cases, held, { env: { PATH: `${bin}:${site.env.PATH ?? ''}` } }, () => writeFileSync(release, ''));
  });

  test('while it writes to the mirror leaves one that is not trusted', async () => {
    const [remote, bin, held] = [site.remote(), site.path(), site.path()];
    await site.startWorker();
    await site.run({ repo: remote.path });
    await site.killWorker();
    const mirror = site.home.mirror(remote.path);
    writeProgram(
      bin,
      'git',
      `case "$*" in *mirrors*' fetch '*) touch '${mirror}/half' '${held}'; exec sleep 600; esac; exec '${which('git')}' "$@"`,
    );
    await site.startWorker({ env: { PATH: `${bin}:${site.env.PATH ?? ''}` } });
    const launch = await site.start({ repo: remote.path, pr: 7 });
    await until(() => existsSync(held));
    await site.killWorker();
    await site.startWorker();
    expect((await launch.result()).head).toBe(remote.pr);
    expect(readdirSync(mirror)).not.toContain('half');
  });

  test("moves no deadline: the agent's ends it with no worker up, and the wait for a ref does not start over", async () => {
    await site.startWorker();
    const [pid, repo] = [site.path(), site.remote().path];
    const waiting = await site.start({ repo, pr: 8, timeouts: { ref: '3s' } });
    const launch = await site.start({
      repo,
      agent: sh(`echo $$ >'${pid}'; exec sleep 600`),
      timeouts: { agent: '3s' },
    });
    const agent = await pidIn(pid);
    const fetchStep = () => JSON.parse(linesOf(site.home.record(waiting.id)).join('')).runs[0].steps[3];
    const { startedAt } = await until(() => existsSync(site.home.record(waiting.id)) && fetchStep());
    await site.killWorker();
    await until(() => !isRunning(agent));

    await site.startWorker();
    expect([(await launch.result()).failure?.code, (await waiting.result()).failure?.code]).toEqual([
      'AGENT_TIMEOUT',
      'REF_NOT_FOUND',
    ]);
    expect(fetchStep().startedAt).toBe(startedAt);
  });

  test('is not the only one that can be: a killed agentctl is PROCESS_LOST, and never a second start', async () => {
    await site.startWorker();
    const pid = site.path();
    const launch = await site.slipway.launch({
      repo: site.remote().path,
      agent: sh(`echo $$ >>'${pid}'; exec sleep 600`),
    });
    const agent = await pidIn(pid);
    const [{ parent }] = liveProcesses(agent) as [{ parent: number }];
    process.kill(parent, 'SIGKILL');
    expect((await launch.result()).failure).toMatchObject({ code: 'PROCESS_LOST', step: 'awaitAgent' });
    expect([linesOf(pid).length, isRunning(agent)]).toEqual([1, false]);
  });
});
