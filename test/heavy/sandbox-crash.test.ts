import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { isAlive } from '../../system/process-table.ts';
import { slowTest } from '../support/executors.ts';
import { CALL_MODEL, processesOf, scripted, statusOf, useCountedModel } from '../support/contained.ts';
import { git } from '../support/git.ts';
import { useServer } from '../support/http.ts';
import { sh, useSite } from '../support/site.ts';
import { awaitFile, linesOf, until } from '../support/wait.ts';

const { model, env, agents } = await useCountedModel();
const listed = await useServer();
const site = useSite({ env, timing: { heartbeat: '2s' }, config: () => ({ agents }) });
const request = () => ({ repo: site.remote().path, executor: 'sandbox', network: { allow: [listed.host] } });

/** Starts an agent that runs each script that `ask` gives it. It needs no worker for that. */
async function startPuppet(more: object = {}) {
  const loop = `i=1; while :; do ${awaitFile('$i.sh').replaceAll("'", '')}; . ./$i.sh >$i.part; mv $i.part $i.out; i=$((i + 1)); done`;
  const launch = await site.slipway.launch({ ...request(), ...scripted(`cd ~; ${loop}`), ...more });
  const { workspace = '' } = await launch.status();
  let count = 0;
  // The agent would run a script that exists but is still empty.
  function tell(script: string): void {
    const path = join(workspace, `../home/${++count}.sh`);
    writeFileSync(`${path}.new`, script);
    renameSync(`${path}.new`, path);
  }
  async function ask(script: string): Promise<string> {
    tell(script);
    const answer = join(workspace, `../home/${count}.out`);
    await until(() => existsSync(answer));
    return linesOf(answer).join(' ');
  }
  const killProxy = () => processesOf(site, 'proxy.cjs', launch.id).map((pid) => process.kill(pid, 'SIGKILL')).length;
  return { launch, workspace, tell, ask, killProxy };
}

test('a killed worker costs no call and no count, and the budget holds without it', async () => {
  const { launch, ask } = await startPuppet({ budget: { tokens: 300 } });
  expect(await ask(CALL_MODEL)).toBe('200');
  await site.killWorker();
  expect(await ask(`${CALL_MODEL}; ${statusOf(listed.url)}; ${CALL_MODEL}; ${CALL_MODEL}`)).toBe('200 200 200 402');
  await site.startWorker();
  expect(await launch.result()).toMatchObject({ failure: { code: 'BUDGET_EXCEEDED' }, spend: { tokens: 321 } });
});

slowTest('an agent keeps its model when the next worker has no key', async () => {
  const { launch, ask, tell } = await startPuppet();
  await site.killWorker();
  await site.startWorker({ env: { ANTHROPIC_API_KEY: '' } });
  // A command makes the new worker send its policy.
  await launch.exec(['true']);
  expect(await ask(CALL_MODEL)).toBe('200');
  tell('exit 0');
  expect(await launch.result()).toMatchObject({ state: 'completed', spend: { tokens: 107 } });
  await site.killWorker();
  await site.startWorker();
});

test('a killed proxy closes the network, and its successor keeps the count', async () => {
  const { launch, ask, tell, killProxy } = await startPuppet();
  const calls = model.received.length;
  const callUntilAnswered = `until [ "$(${CALL_MODEL})" = 200 ]; do sleep 0.05; done`;
  await ask(CALL_MODEL);
  expect(killProxy()).toBe(1);
  await ask(callUntilAnswered);
  await site.killWorker();
  expect(killProxy()).toBe(1);
  expect(await ask(`${CALL_MODEL}; ${statusOf(listed.url)}`)).toBe('000 000');
  await site.startWorker();
  await ask(callUntilAnswered);
  tell('exit 0');
  expect(await launch.result()).toMatchObject({ state: 'completed', spend: { tokens: 321 } });
  expect(model.received.length - calls).toBe(3);
});

test('the workspace outlives a killed sandbox', async () => {
  const { launch, workspace, ask } = await startPuppet();
  await ask('echo work >"$SLIPWAY_WORKSPACE/work.txt"');
  expect(existsSync(join(workspace, 'work.txt'))).toBe(true);
  const { pid } = JSON.parse(readFileSync(join(site.home.sandboxes, 'state', launch.id, 'init.json'), 'utf8'));
  process.kill(pid, 'SIGKILL');
  expect(await launch.result()).toMatchObject({
    failure: { code: 'PROCESS_LOST' },
    snapshot: { files: [{ path: 'work.txt' }] },
  });
  const again = await (await launch.resume({ agent: sh('test -f work.txt') })).result();
  expect([again.state, again.workspace, again.warnings]).toEqual(['completed', workspace, []]);
});

test('a verify command goes on in its sandbox, with its network, while the worker is killed', async () => {
  const [draft, checkout] = [request(), site.path('checkout')];
  git('/', 'clone', '--quiet', draft.repo, checkout);
  const launch = await site.start({ ...draft, agent: sh('echo work >work.txt') });
  await launch.result();
  let release = () => undefined as unknown;
  listed.received.length = 0;
  listed.answer = (response, { url }) => (url === '/first' ? (release = () => response.end()) : response.end());
  const applying = launch.apply({ into: checkout, verify: `curl -sf ${listed.url}/first ${listed.url}/second` });
  await until(() => listed.received.length > 0);
  await site.killWorker();
  release();
  await until(() => listed.received.length > 1);
  await site.startWorker();
  await applying;
  expect([git(checkout, 'show', 'HEAD:work.txt'), listed.received.length]).toEqual(['work', 2]);
  expect(processesOf(site, 'proxy.cjs', launch.id)).toEqual([]);
});

test('what a command on a finished launch has started in order to run does not outlive a killed worker for long', async () => {
  const launch = await site.start(request());
  await launch.result();
  await launch.exec(['true']);
  const identity = JSON.parse(readFileSync(join(site.home.sandboxes, 'state', launch.id, 'init.json'), 'utf8'));
  await site.killWorker();
  expect(isAlive(identity)).toBe(true);
  await until(() => !isAlive(identity) && processesOf(site, 'proxy.cjs', launch.id).length === 0);
});
