import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import type { Result } from '../../client/index.ts';
import { pathsOf } from '../support/branches.ts';
import { ACROSS_MACHINES, describeOn } from '../support/executors.ts';
import { git } from '../support/git.ts';
import { PARROT } from '../support/programs.ts';
import { ROOT } from '../support/sandbox.ts';
import { sh, useInProcessSite } from '../support/site.ts';
import { isRunning, pidIn } from '../support/wait.ts';

const site = useInProcessSite({
  env: { ANTHROPIC_API_KEY: 'the-model-key', SETUP_TOKEN: 'the-setup-token' },
  config: () => ({ agents: PARROT, secrets: ['SETUP_TOKEN'] }),
});
const turnsOf = ({ steps }: Result) =>
  steps.flatMap(({ name, passed }) =>
    /Agent|Check|Setup/.test(name) ? [passed === undefined ? name : `${name} ${passed}`] : [],
  );

describeOn(ACROSS_MACHINES)('a check on $executor', ({ on }) => {
  test("sends the agent back with its output, and what it writes is not the agent's work", async () => {
    const setup = 'echo setup; echo kept >deps.log; echo TOOL=installed >>"$SLIPWAY_ENV"';
    const script = `echo "check $TOOL \${ANTHROPIC_API_KEY-no key} \${SETUP_TOKEN-no secret}"
      echo litter >litter.txt; rm README.md .gitignore; echo check >>a.txt; grep -q two work.txt`;
    const agent = sh(`if [ -z "\${SLIPWAY_FEEDBACK-}" ]; then echo one >work.txt; exit; fi
      cat "$SLIPWAY_FEEDBACK" a.txt deps.log; git status --short; echo two >work.txt`);
    const request = { ...on(site, site.remote()), setup, setupSecrets: ['SETUP_TOKEN'], agent };
    const launch = await site.start({ ...request, check: { script, attempts: 3 } });
    const result = await launch.result();
    const output = 'check installed no key no secret';
    expect(result).toMatchObject({ state: 'completed', warnings: [], check: { passed: true, attempts: 2, output } });
    expect(turnsOf(result)).toEqual([
      'runSetup',
      ...[false, true].flatMap((it) => ['startAgent', 'awaitAgent', `runCheck ${it}`]),
    ]);
    expect(await site.log(launch.id)).toBe(
      `setup\n${output}\nYour work was not accepted. The check exited with status 1.\n\nThe end of its output:\n\n${output}\n\nFix the cause. This is attempt 2 of 3.\na\nkept\n?? work.txt\n${output}\n`,
    );
    const { repo, commit, files } = result.snapshot ?? {};
    expect([git(repo, 'rev-parse', `${commit}^{tree}`), files]).toEqual([
      result.check?.tree,
      [{ path: 'work.txt', status: 'added' }],
    ]);
    expect((await launch.snapshot()).hasChanged).toBe(false);
  });
});

test('work that never passes fails and keeps its snapshot, and a turn that changes nothing ends the loop', async () => {
  const check = { script: 'echo broken; exit 7', attempts: 3 };
  const [busy, idle] = await Promise.all(
    ['echo more >>work.txt', 'touch work.txt'].map((script) =>
      site.run({ repo: site.remote().path, agent: sh(script), check }),
    ),
  );
  expect(busy).toMatchObject({
    failure: { code: 'CHECK_FAILED', step: 'runCheck', output: 'broken', message: expect.stringContaining('status 7') },
    check: { passed: false, attempts: 3 },
    agent: { exitCode: 0 },
  });
  expect(git(busy.snapshot?.repo, 'show', `${busy.snapshot?.commit}:work.txt`)).toBe('more\nmore\nmore');
  expect(idle).toMatchObject({
    failure: { message: expect.stringContaining('changed nothing') },
    check: { attempts: 2 },
  });
  expect(await site.log(idle.id)).toBe('broken\n');
});

test("setup's daemon lives through the check, and those of the agent and the check do not", async () => {
  const daemon = (name: string) => `(setsid sleep 600 & echo $! >${name}.log)`;
  const isAlive = (name: string) => `grep -qsv ') Z' /proc/$(cat ${name}.log)/stat`;
  const script = `${isAlive('setup')}; if ${isAlive('agent')}; then exit 1; fi; ${daemon('check')}`;
  const { state, workspace = '' } = await site.run({
    repo: site.remote().path,
    setup: daemon('setup'),
    agent: sh(daemon('agent')),
    check: { script },
  });
  const pids = await Promise.all(['setup', 'check'].map((name) => pidIn(join(workspace, `${name}.log`))));
  expect([state, pids.map(isRunning)]).toEqual(['completed', [false, false]]);
});

test('a check that runs too long has failed, one deadline covers all turns, and a failed turn is not checked', async () => {
  const repo = site.remote().path;
  const later = (script: string) => sh(`echo more >>work.txt; [ -z "\${SLIPWAY_FEEDBACK-}" ] || { ${script}; }`);
  const [slow, late, failed] = await Promise.all([
    site.run({ repo, check: { script: 'sleep 600', timeout: '200ms' } }),
    site.run({
      repo,
      agent: later('true'),
      timeouts: { agent: '2s' },
      check: { script: 'sleep 2; false', attempts: 2 },
    }),
    site.run({ repo, agent: later('exit 5'), check: { script: 'false', attempts: 3 } }),
  ]);
  expect(slow.failure).toMatchObject({ code: 'CHECK_FAILED', message: expect.stringContaining('after 200ms') });
  expect(late.failure?.code).toBe('AGENT_TIMEOUT');
  expect(failed).toMatchObject({ failure: { code: 'AGENT_FAILED' }, agent: { exitCode: 5 }, check: { attempts: 1 } });
  expect(git(failed.snapshot?.repo, 'show', `${failed.snapshot?.commit}:work.txt`)).toBe('more\nmore');
});

test('a stop during the check ends it, and puts its files back', async () => {
  const pidFile = site.path();
  const check = { script: `touch litter.txt; echo $$ >'${pidFile}'; sleep 600` };
  const launch = await site.start({ repo: site.remote().path, agent: sh('touch work.txt'), check });
  const pid = await pidIn(pidFile);
  const { state, snapshot = { files: [] }, workspace = '' } = await launch.stop();
  expect([state, pathsOf(snapshot), isRunning(pid), existsSync(join(workspace, 'litter.txt'))]).toEqual([
    'stopped',
    ['work.txt'],
    false,
    false,
  ]);
});

test('an agent with a conversation continues it, and one without gets its task again with the feedback', async () => {
  const repo = site.remote().path;
  const check = { script: 'echo not yet; false', attempts: 2 };
  const acp = { command: ['node', `${ROOT}/test/support/acp-agent.js`], acp: true, prompt: 'The task' };
  const [talking, plain] = await Promise.all([
    site.run({ repo, check, agent: acp }),
    site.run({ repo, check, agent: { name: 'parrot', prompt: 'The task' } }),
  ]);
  expect([talking.agent?.message, talking.warnings]).toEqual([expect.stringMatching(/^loaded first/), []]);
  expect(await site.log(plain.id)).toMatch(/The task[^]*not yet\n[^]*The task[^]*not accepted[^]*not yet/);
});

test("the check may come from .slipway.yaml, with the request's attempts", async () => {
  const remote = site.remote();
  remote.commit(
    'refs/heads/main',
    { '.slipway.yaml': 'check: { script: grep -q xx work.txt, attempts: 1 }' },
    remote.main,
  );
  const result = await site.run({
    repo: remote.path,
    repoConfig: true,
    check: { attempts: 2 },
    agent: sh('printf x >>work.txt'),
  });
  expect(result).toMatchObject({
    state: 'completed',
    check: { attempts: 2 },
    repoConfig: { fields: ['check.script'] },
  });
  const resumed = await (await site.slipway.get(result.id).resume({ repoConfig: false, without: ['check'] })).result();
  expect([resumed.check, readFileSync(join(resumed.workspace ?? '', 'work.txt'), 'utf8')]).toEqual([undefined, 'xxx']);
});
