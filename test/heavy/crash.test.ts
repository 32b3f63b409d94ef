import { chmodSync, existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, test } from '@jest/globals';
import { liveProcesses } from '../../system/process-table.ts';
import { useManagedSite } from '../support/managed.ts';
import { untilStarted } from '../support/pending-steps.ts';
import { describeOn, slowTest, testEach, LOCAL, type Subject } from '../support/executors.ts';
import { git } from '../support/git.ts';
import { which, writeProgram } from '../support/programs.ts';
import { ROOT } from '../support/sandbox.ts';
import { sh } from '../support/site.ts';
import { awaitFile, isRunning, linesOf, pidIn, until } from '../support/wait.ts';

const { site, github } = useManagedSite({ hasWorker: false, timing: { heartbeat: '3s' } });
afterEach(() => site.killWorker());
const HOLDING_WORKER = [join(ROOT, 'test/support/holding-worker.js')];
/** Those of a plain launch. finish-crash.test.ts has the others. */
const STEP_NAMES =
  'pickHost provision clone fetchRef verifyHead runSetup startAgent awaitAgent snapshot failLaunch'.split(' ');
const PREPARE = 'git clone --quiet {{repository.clone_url}} .\n{{repository.setup_script}}';

interface Case {
  id: string;
  subject: Subject;
  /** Whether the repository is on a forge that asks for a token. */
  isPrivate?: boolean;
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
  // A launch in the sandbox executor is another user.
  chmodSync(held, 0o777);
  await site.startWorker(worker);
  const launches = [];
  for (const { id, subject, isPrivate, extra = {} } of cases) {
    const [remote, starts] = [isPrivate ? github().repository() : site.remote(), site.path()];
    const script = (name: keyof typeof extra) => `echo ${name} >>'${starts}'\n${extra[name] ?? ''}\n`;
    const isFailing = id.includes('failLaunch');
    const agent = sh(`${script('agent')}echo work >work.txt; exit ${isFailing ? 3 : 0}`);
    const prepare = extra.prepare === undefined ? undefined : script('prepare') + PREPARE;
    const launch = await site.start({ ...subject.on(site, remote), id, pr: 7, prepare, setup: script('setup'), agent });
    launches.push({ launch, remote, starts, isFailing, scripts: [...(prepare ? ['prepare'] : []), 'setup', 'agent'] });
  }
  await until(() => cases.every(({ id }) => existsSync(join(held, id))));
  // A checkout can be under way before its steps are.
  for (const { id } of cases) await untilStarted(site, id, id.split('-')[1] ?? '');
  // So can a script.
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
    const { id, state, failure, head, workspace, warnings, snapshot } = await launch.result();
    const wanted = isFailing ? { state: 'failed', code: 'AGENT_FAILED' } : { state: 'completed', code: undefined };
    const seen = { id, state, code: failure?.code, head, starts: linesOf(starts), warnings };
    expect(seen).toEqual({ id, ...wanted, head: remote.pr, starts: scripts, warnings: [] });
    expect([git(workspace, 'rev-parse', 'HEAD'), git(workspace, 'status', '--porcelain')]).toEqual([
      remote.pr,
      '?? work.txt',
    ]);
    expect(snapshot?.files).toEqual([{ path: 'work.txt', status: 'added' }]);
    const step = id.split('-')[1];
    expect(await site.activities(id)).toContainEqual({ name: step, summary: expect.stringContaining('(reattached)') });
  }
}

describeOn(['local'])('a worker that is killed, on $executor', (subject) => {
  const killedAt = (moment: string, steps: readonly string[]) => () => {
    const held = site.path();
    const cases = steps.map((step) => ({ id: site.id(`${moment}-${step}`), subject, isPrivate: true }));
    return crash(cases, held, { program: HOLDING_WORKER, env: { HELD: held } });
  };
  // The chaos proof kills workers between steps too.
  slowTest('before each step, loses nothing and repeats nothing', killedAt('before', STEP_NAMES));
  test(
    "between each step's effect and its record, loses nothing and repeats nothing",
    killedAt('unrecorded', STEP_NAMES.slice(1)),
  );
  slowTest(
    "between each step's record and its report, loses nothing and repeats nothing",
    killedAt('after', STEP_NAMES),
  );

  test('in the middle of git, the setup script and the agent, ends the git that it left and joins the rest', async () => {
    const [held, release, bin] = [site.path(), site.path(), subject.isOnHost ? site.path() : site.remoteBin];
    const cases = ['fetchRef', 'verifyHead', 'runSetup', 'awaitAgent'].map((step) => ({
      id: site.id(`during-${step}`),
      subject,
    }));
    const [checkingOut, verifying, settingUp, working] = cases.map(({ id }) => id);
    const wait = (id = '') => `touch '${held}/${id}'; ${awaitFile(release)}`;
    const hang = (id = '') => `echo $$ >'${held}/${id}'; exec sleep 600`;
    // A checkout that has its lock, and half of one file.
    const halfway = `cd "$3"; touch "$('${which('git')}' rev-parse --git-path index.lock)"; printf half >fork.txt`;
    // A worktree has its id in lower case.
    const script = `case "$(echo "$*" | tr A-Z a-z)" in
      *${checkingOut?.toLowerCase()}*' switch '* | *${checkingOut?.toLowerCase()}*' read-tree --reset -u '*) ${halfway}; ${hang(checkingOut)} ;;
      *${verifying?.toLowerCase()}*'%(head)'*) ${hang(verifying)} ;;
    esac; exec '${which('git')}' "$@"`;
    writeProgram(bin, 'git', script);

    const extras = [{}, {}, { setup: wait(settingUp) }, { agent: wait(working) }];
    const env = { PATH: `${bin}:${site.env.PATH ?? ''}` };
    await crash(
      cases.map((it, index) => ({ ...it, extra: extras[index] })),
      held,
      { env },
      () => {
        writeFileSync(release, '');
        rmSync(bin, { recursive: true });
      },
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

  testEach<NodeJS.Signals>(['SIGTERM'], ['SIGKILL'])(
    "by %s, with its git, in a checkout keeps the prepare script's edits, on any branch",
    async (signal) => {
      const [remote, bin, held] = [site.remote(), site.path(), site.path()];
      remote.git('branch', 'master', remote.pr);
      writeProgram(
        bin,
        'git',
        `case "$*" in *' switch '*) printf half >"$3/fork.txt"; echo $$ >>'${held}'; exec sleep 600; esac; exec '${which('git')}' "$@"`,
      );
      await site.startWorker({ env: { PATH: `${bin}:${site.env.PATH ?? ''}` } });
      const draft = { repo: remote.path, branch: 'master', agent: sh('cat fork.txt a.txt') };
      const launches = [
        await site.start(draft),
        await site.start({ ...draft, prepare: `${PREPARE.replace('\n', '; echo patched >a.txt\n')}` }),
      ];
      await until(() => linesOf(held).length === 2);
      for (const pid of linesOf(held)) process.kill(Number(pid), signal);
      await site.killWorker(signal);
      await site.startWorker();
      for (const launch of launches) expect((await launch.result()).failure).toBeUndefined();
      expect(await Promise.all(launches.map(({ id }) => site.log(id)))).toEqual([
        'from a fork\na\n',
        'from a fork\npatched\n',
      ]);
    },
  );

  test('in a resume, or in the cleanup script, starts neither anything twice nor leaves the workspace', async () => {
    await site.startWorker();
    const [repo, starts, release] = [site.remote().path, site.path(), site.path()];
    const wait = (name: string) => `echo ${name} >>'${starts}'; ${awaitFile(release)}`;
    const resumed = await site.slipway.get((await site.run({ repo })).id).startResume({ setup: wait('setup') });
    const cleaning = await site.start({ repo, keep: 'never', cleanup: wait('cleanup'), agent: sh('touch work') });
    await until(() => linesOf(starts).length === 2);
    await site.killWorker();
    writeFileSync(release, '');
    await site.startWorker();
    expect(await resumed.result()).toMatchObject({ state: 'completed', run: 2 });
    expect(await cleaning.result()).toMatchObject({
      state: 'completed',
      workspaceRemoved: true,
      snapshot: { fileCount: 1 },
    });
    expect(linesOf(starts).sort()).toEqual(['cleanup', 'setup']);
  });

  slowTest('while it writes to the mirror leaves one that is not trusted', async () => {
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

  test('moves no deadline: those of the agent and of setup end them with no worker up, and the wait for a ref is over', async () => {
    await site.startWorker();
    const [pids, remote] = [site.path(), site.remote()];
    const [repo, hang] = [remote.path, `echo $$ >>'${pids}'; exec sleep 600`];
    const waiting = await site.start({ repo, pr: 8, timeouts: { ref: '8s' } });
    await until(() => linesOf(site.home.record(waiting.id)).join().includes('fetchRef'));
    const launches = [
      await site.start({ repo, agent: sh(hang), timeouts: { agent: '8s' } }),
      await site.start({ repo, setup: hang, timeouts: { setup: '8s' } }),
    ];
    await until(() => linesOf(pids).length === 2);
    await site.killWorker();
    await until(() => !linesOf(pids).map(Number).some(isRunning));

    // The ref comes right after the next worker's first look, which would be in time if the wait had started over.
    const bin = site.path();
    const publish = `'${which('git')}' -C '${repo}' update-ref refs/pull/8/head ${remote.pr}`;
    writeProgram(
      bin,
      'git',
      `'${which('git')}' "$@"; status=$?; case "$*" in *' fetch '*pull/8*) ${publish}; esac; exit $status`,
    );
    await site.startWorker({ env: { PATH: `${bin}:${site.env.PATH ?? ''}` } });
    const results = await Promise.all([...launches, waiting].map((launch) => launch.result()));
    expect(results.map(({ failure }) => failure?.code)).toEqual(['AGENT_TIMEOUT', 'SETUP_TIMEOUT', 'REF_NOT_FOUND']);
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
