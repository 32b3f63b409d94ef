import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import type { AgentRequest } from '../../contract/agent.ts';
import { ROOT } from '../support/sandbox.ts';
import { sh, useInProcessSite, useSite, type Site } from '../support/site.ts';
import { onTerminal } from '../support/terminal.ts';
import { until } from '../support/wait.ts';

const site = useInProcessSite();
/** For the tests that kill the worker or use the command line. */
const temporalSite = useSite({ timing: { heartbeat: '2s' }, env: { SOME_TOKEN: 'a-long-secret' } });
const command = ['node', `${ROOT}/test/support/acp-agent.js`, 'read', 'edit', 'execute'];
const talk = (agent: AgentRequest, env = {}, { start, remote }: Pick<Site, 'start' | 'remote'> = site) =>
  start({ repo: remote().path, env, agent: { command, acp: true, prompt: 'Go', ...agent } });

test("an ACP agent's requests are answered by the policy, each for one call", async () => {
  const launches = await Promise.all(
    [undefined, 'edits', 'reads'].map((permissions) => talk({ permissions } as AgentRequest)),
  );
  const results = await Promise.all(launches.map((launch) => launch.result()));
  expect(results.map(({ state, agent }) => [state, agent?.message, agent?.denied?.map(({ tool }) => tool)])).toEqual([
    ['completed', 'new: allow_once allow_once allow_once', undefined],
    ['completed', 'new: allow_once allow_once reject_once', ['execute']],
    ['completed', 'new: allow_once reject_once reject_once', ['edit', 'execute']],
  ]);
});

test('an ACP agent that refuses, dies or is logged out has failed', async () => {
  const launches = await Promise.all([
    talk({ prompt: 'Refuse' }),
    talk({ prompt: 'Die' }),
    talk({}, { LOGGED_OUT: '1' }),
  ]);
  expect(await Promise.all(launches.map(async (launch) => (await launch.result()).failure))).toMatchObject([
    { code: 'AGENT_FAILED', message: expect.stringContaining('refusal') },
    { code: 'AGENT_FAILED', message: expect.stringContaining('cut off') },
    { code: 'AGENT_AUTH_FAILED' },
  ]);
});

test('an ACP conversation goes on with no worker, and a resume loads it without telling it again', async () => {
  const AWAIT = temporalSite.path();
  const launch = await talk({}, { AWAIT }, temporalSite);
  await launch.started();
  await temporalSite.killWorker();
  writeFileSync(AWAIT, '');
  await until(() => readFileSync(temporalSite.home.log(launch.id), 'utf8').includes('end_turn'));
  await temporalSite.startWorker();
  expect((await launch.result()).state).toBe('completed');
  const { agent } = await (await launch.resume({ agent: { prompt: 'More' } })).result();
  expect(agent?.message).toMatch(/^loaded first/);
  expect(await temporalSite.log(launch.id)).not.toContain('said before');
});

test('`run --interactive` joins the terminal, Ctrl-] leaves the agent running, and `attach` shows what came before', async () => {
  const id = temporalSite.id();
  const script =
    'test -t 0; echo Ready $SOME_TOKEN; read -r word; echo "got $word"; stty size; read -r word; touch "$word"';
  const flags = ['--id', id, '--repo', temporalSite.remote().path, '--interactive'];
  const first = onTerminal(['run', ...flags, '--', ...sh(script).command], temporalSite.env);
  await first.shows('Ready');
  first.type('one\r');
  await first.shows('30 91');
  first.type('\x1d');
  const launch = temporalSite.slipway.get(id);
  expect([await first.exited, (await launch.status()).state]).toEqual([0, 'running']);

  const second = onTerminal(['attach', id], temporalSite.env);
  await second.shows('Ready ***');
  await second.shows('got one');
  second.type('two\r');
  expect([await second.exited, (await launch.result()).snapshot?.files]).toEqual([
    0,
    [{ path: 'two', status: 'added' }],
  ]);
  await expect(launch.attach()).rejects.toMatchObject({ code: 'NO_TERMINAL' });
});
