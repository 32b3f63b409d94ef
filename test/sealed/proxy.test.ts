// The launch proxy for containers and pods.
import { afterAll, expect, test } from '@jest/globals';
import { findProcesses } from '../../system/end-processes.ts';
import { MODEL_KEY, processesOf, scripted, useCountedModel } from '../support/contained.ts';
import { describeOn } from '../support/executors.ts';
import { useServer } from '../support/http.ts';
import { containersOf, docker, DOCKER, kubectl, KUBERNETES, podsOf } from '../support/remote.ts';
import { useInProcessSite } from '../support/site.ts';
import { until } from '../support/wait.ts';

const { model, env, agents } = await useCountedModel();
const [listed, unlisted] = [await useServer(), await useServer()];
afterAll(async () => {
  for (const name of await containersOf(site)) docker('rm', '--force', name);
  if (site.env.KUBECONFIG) for (const name of await podsOf(site)) kubectl('delete', 'pod', '--force', name);
});
const site = useInProcessSite({
  env,
  config: () => ({
    agents,
    executors: {
      docker: { ...DOCKER, proxy: true, network: 'none' },
      kubernetes: { ...KUBERNETES, proxy: true },
    },
  }),
});

/** The images have no curl. BusyBox's wget does not read `no_proxy`: `-Y off` makes it connect directly. */
const get = (url: string, flags = '') => `wget -q -O - ${flags} ${url} 2>/dev/null`;
const CALL = `${get('"$ANTHROPIC_BASE_URL/v1/messages"', `-Y off --header "x-api-key: $ANTHROPIC_API_KEY" --post-data '{}'`)} >/dev/null`;
const PROXIED = ['docker', 'kubernetes'];

describeOn(PROXIED, { appliesTo: PROXIED })('with `proxy: true` on $executor', ({ executor }) => {
  test('no key reaches the machine, and the count outlives a cut stream and a killed proxy', async () => {
    const step = (name: string) =>
      `until [ -e /tmp/${name} ]; do sleep 0.05; done; until ${CALL}; do sleep 0.05; done; echo called`;
    const search = `cat /proc/[0-9]*/environ | grep -c '[s]k-the-real'; grep -rl '[s]k-the-real' /var/tmp /tmp 2>/dev/null`;
    const script = [CALL, search, step('cut'), step('killed'), 'sleep 600'].join('; ');
    const request = { repo: site.remote().path, executor, budget: { tokens: 300 }, ...scripted(script) };
    const launch = await site.start(request);
    await until(() => site.log(launch.id).catch(() => ''));
    const [proxy] = processesOf(site, 'proxy.cjs', launch.id);
    const streams = findProcesses({ marker: `LC_SANDBOX=${site.env.LC_SANDBOX}` }).filter(
      ({ parent }) => parent === proxy,
    );
    for (const [index, [name, pid]] of Object.entries({ cut: streams[0]?.pid, killed: proxy }).entries()) {
      await until(async () => (await site.log(launch.id)).split('called').length > index);
      process.kill(pid ?? NaN, 'SIGKILL');
      await launch.exec(['touch', `/tmp/${name}`]).catch(() => undefined);
    }
    expect(await launch.result()).toMatchObject({ failure: { code: 'BUDGET_EXCEEDED' }, spend: { tokens: 321 } });
    expect([(await site.log(launch.id)).split('\n')[0], model.received.at(-1)?.headers['x-api-key']]).toEqual([
      '0',
      MODEL_KEY,
    ]);
    expect(processesOf(site, 'proxy.cjs', launch.id)).toEqual([]);
  });

  if (executor !== 'docker') return;

  test('with `network: none`, only the listed hosts can be reached', async () => {
    listed.answer = (response) => response.end('x'.repeat(3_000_000));
    const script = `${get(listed.url)} | wc -c; ${get(unlisted.url)} || echo refused; ${get(unlisted.url, '-Y off')} || echo closed`;
    const request = { repo: site.remote().path, executor, network: { allow: [listed.host] }, ...scripted(script) };
    const { id, network } = await site.run(request);
    expect([await site.log(id), network, unlisted.received]).toEqual([
      '3000000\nrefused\nclosed\n',
      { denied: [unlisted.host] },
      [],
    ]);
  });
});
