// The hosts, credentials and budget of a launch in the sandbox executor, from phase to phase.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { CALL_MODEL, MODEL_KEY, scripted, statusOf, useCountedModel } from '../support/contained.ts';
import { git } from '../support/git.ts';
import { useServer } from '../support/http.ts';
import { filesHolding, useManagedInProcessSite } from '../support/managed.ts';
import { sh } from '../support/site.ts';

const { model, env, agents } = await useCountedModel();
const [always, registry] = [await useServer(), await useServer()];
const { site, github } = useManagedInProcessSite({
  env,
  config: ({ host, app }) => ({
    agents,
    credentials: [{ host, app }],
    prices: { m: { input: 1, output: 10 } },
    executors: {
      listed: { type: 'sandbox', egress: { allow: [always.host] } },
      limited: { type: 'sandbox', egress: { ceiling: [always.host] } },
    },
  }),
});
const executor = 'sandbox';
const network = { allow: [always.host], setup: [registry.host] };
const linesOf = async (id: string) => (await site.log(id)).trim().split('\n');

test("setup's hosts and a pull request's origin close in turn, and the result lists what was refused", async () => {
  const probe = `echo $(${[always.url, registry.url, `${github().url}/x`].map((url) => statusOf(url)).join('; ')})`;
  const prepare = `git clone -q {{repository.clone_url}} .; ${probe}`;
  const request = {
    repo: github().repository().url,
    pr: 7,
    executor,
    network,
    prepare,
    setup: probe,
    agent: sh(probe),
  };
  const launch = await site.start(request);
  expect((await launch.result()).network).toEqual({ denied: [github().host, registry.host] });
  expect(await linesOf(launch.id)).toEqual(['200 200 401', '200 200 403', '200 403 403']);
  expect((await launch.exec(['sh', '-c', probe])).stdout).toBe('200 403 403\n');
});

test("a failed script's hint has the flag that opens the host, and a profile gives the default list", async () => {
  const setup = `curl -sf ${always.url}; curl -sf --noproxy '' ${registry.url}`;
  const launch = await site.start({ repo: site.remote().path, executor: 'listed', setup });
  expect((await launch.result()).failure).toMatchObject({
    code: 'SETUP_FAILED',
    hint: expect.stringContaining(`\`--setup-host ${registry.host}\``),
  });
  const again = await (await launch.resume({ network: { setup: [registry.host] } })).result();
  expect([again.state, again.network]).toEqual(['completed', { denied: [] }]);
});

test("a server on the sandbox's own loopback needs no entry", async () => {
  const serve = `node -e 'require("http").createServer((_, r) => r.end("own")).listen(${always.port})' &`;
  const agent = sh(`${serve} until curl -sf http://localhost:${always.port}; do sleep 0.05; done`);
  const { id, network: seen } = await site.run({ repo: site.remote().path, executor, agent });
  expect([await site.log(id), seen]).toEqual(['own', { denied: [] }]);
});

test('origin is open for as long as the lease lasts', async () => {
  const { url, main, git: atOrigin } = github().repository();
  const launch = await site.start({ repo: url, executor, agent: sh('git push -q origin HEAD:refs/heads/pushed') });
  expect([(await launch.result()).failure, atOrigin('rev-parse', 'pushed')]).toEqual([undefined, main]);
  expect((await launch.exec(['sh', '-c', statusOf(url)])).stdout).toBe('403\n');
});

test('the model is open only to the agent, whose key never reaches the sandbox, and the spend adds up over runs', async () => {
  const save = 'export | grep ANTHROPIC >~/saved';
  const request = { repo: site.remote().path, executor, setup: 'env | grep -c ^ANTHROPIC || true' };
  const launch = await site.start({ ...request, ...scripted(`${save}; ${CALL_MODEL}; ${CALL_MODEL}`) });
  expect((await launch.result()).spend).toEqual({ tokens: 214, usd: 0.00034 });
  expect((await launch.exec(['sh', '-c', `. ~/saved; ${CALL_MODEL}`])).stdout).toBe('403\n');
  const again = await launch.resume({ setup: `. ~/saved; ${CALL_MODEL}`, ...scripted(CALL_MODEL) });
  expect((await again.result()).spend).toEqual({ tokens: 321, usd: 0.00051 });
  expect([await linesOf(launch.id), filesHolding(site.home.root, [MODEL_KEY])]).toEqual([
    ['0', '200', '200', '403', '200'],
    [],
  ]);
});

test('a budget ends an agent that would go on, with a snapshot, and a resume needs a higher one', async () => {
  const calls = model.received.length;
  const script = `echo work >work.txt; while :; do ${CALL_MODEL}; done`;
  const launch = await site.start({ repo: site.remote().path, executor, budget: { tokens: 300 }, ...scripted(script) });
  expect(await launch.result()).toMatchObject({
    failure: { code: 'BUDGET_EXCEEDED', hint: expect.stringContaining('--budget-tokens') },
    spend: { tokens: 321 },
    snapshot: { files: [{ path: 'work.txt' }] },
  });
  const refused = { code: 'BUDGET_EXCEEDED', step: 'provision', result: { spend: { tokens: 321 } } };
  await expect(launch.resume({})).rejects.toMatchObject(refused);
  expect(model.received.length - calls).toBe(3);
  const raised = await launch.resume({ budget: { tokens: 1000 }, ...scripted(CALL_MODEL) });
  expect(await raised.result()).toMatchObject({ state: 'completed', spend: { tokens: 428 } });
});

test('a check has neither the model nor the hosts of setup, and one budget covers all turns', async () => {
  const script = `. ~/saved; ${CALL_MODEL}; ${statusOf(registry.url)}; ${statusOf(always.url)}; false`;
  const { id, failure, check, spend } = await site.run({
    ...{ repo: site.remote().path, executor, network, budget: { tokens: 200 }, check: { script, attempts: 5 } },
    ...scripted(`export | grep ANTHROPIC >~/saved; echo more >>work.txt; ${CALL_MODEL}`),
  });
  expect([failure?.code, check?.passed, spend?.tokens]).toEqual(['BUDGET_EXCEEDED', false, 214]);
  expect((await linesOf(id)).slice(0, 5)).toEqual(['200', '403', '403', '200', '200']);
});

test("the hosts of .slipway.yaml open within the profile's ceiling, and a private companion's only for its checkout", async () => {
  const [remote, companion] = [site.remote(), github().repository()];
  const file = {
    network: { setup: [always.host, registry.host] },
    setup: [always, registry, companion].map(({ url }) => statusOf(url)).join('\n'),
  };
  remote.commit('refs/heads/main', { '.slipway.yaml': JSON.stringify(file) }, remote.main);
  const request = { repo: remote.path, repoConfig: true, companions: { library: { repo: companion.url } } };
  const { id, warnings } = await site.run({
    ...request,
    executor: 'limited',
    agent: sh('cat "$SLIPWAY_COMPANIONS/library/a.txt"'),
  });
  expect([await linesOf(id), warnings]).toEqual([['200', '403', '403', 'a'], [expect.stringContaining(registry.host)]]);
});

test('`verify` runs in a fresh sandbox, with the history, the hosts of setup, and nothing that the agent left', async () => {
  const [remote, checkout, mark] = [site.remote(), site.path('checkout'), site.path()];
  git('/', 'clone', '--quiet', remote.path, checkout);
  const agent = sh('echo work >work.txt; touch ~/left /tmp/left');
  const launch = await site.start({ repo: remote.path, executor, network, agent });
  await launch.result();
  const refused = launch.apply({ into: checkout, verify: `curl -sf ${model.url}` });
  await expect(refused).rejects.toMatchObject({
    code: 'VERIFY_FAILED',
    hint: expect.stringContaining(
      `resume ${launch.id} --setup-host ${registry.host} --setup-host ${model.host} -- true`,
    ),
  });
  const checks = ['test -f work.txt', 'git cat-file -e HEAD^', 'test ! -e ~/left', `test ! -e ${checkout}`];
  const verify = [...checks, `touch ${mark} 2>/dev/null || true`, `curl -sf ${registry.url}`].join('\n');
  await launch.apply({ into: checkout, verify });
  expect([git(checkout, 'show', 'HEAD:work.txt'), existsSync(mark)]).toEqual(['work', false]);
  expect(readdirSync(join(site.home.sandboxes, 'files')).filter((name) => name.includes('~'))).toEqual([]);
});
