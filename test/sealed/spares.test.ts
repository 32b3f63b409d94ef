// Spares whose workspace is on a machine of its own. test/host/spares.test.ts has the rules that all spares share.
import { readdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { useServer } from '../support/http.ts';
import { useManagedInProcessSite } from '../support/managed.ts';
import { containersOf, docker, DOCKER } from '../support/remote.ts';
import { sh } from '../support/site.ts';
import { until } from '../support/wait.ts';

const registry = await useServer();
registry.answer = (response) => response.end('a package\n');
const { site, github } = useManagedInProcessSite({
  config: ({ host, app }) => ({
    credentials: [{ host, app }],
    untrusted: 'sandbox',
    executors: {
      docker: { ...DOCKER, user: '1234', cache: { share: true } },
      mounted: { ...DOCKER, root: '/work', mounts: ['work:/work'] },
    },
  }),
});
const waiting = async () => (await site.slipway.gc({ olderThan: '0s', dryRun: true })).spares;
const foldersIn = (...path: string[]) => readdirSync(join(site.home.root, ...path));

describe.each(['sandbox', 'docker'])('a spare on %s', (executor) => {
  const script = 'pwd >path.log; git rev-parse HEAD >built.log; echo cached >~/cache; echo MADE=yes >>"$SLIPWAY_ENV"';

  test("serves one launch at its own path, and that launch's code never reaches the next spare", async () => {
    const remote = github().repository();
    const request = { repo: remote.url, executor, warm: { script } };
    expect(await site.slipway.warm(request)).toMatchObject([{ ready: 1, made: 1 }]);
    const [first] = await waiting();

    const agent = sh('[ "$(cat path.log)" = "$PWD" ]; cat built.log ~/cache; echo $MADE; touch work');
    const taken = await site.run({ ...request, pr: 7, agent });
    expect(taken).toMatchObject({
      state: 'completed',
      head: remote.pr,
      warm: { spare: true, ran: false },
      warnings: [],
    });
    expect(taken.workspace).toContain(first);
    expect(taken.snapshot?.files).toEqual([{ path: 'work', status: 'added' }]);
    expect(await site.log(taken.id)).toBe(`${remote.main}\ncached\nyes\n`);

    const next = await until(async () => (await waiting())[0]);
    const launch = site.slipway.get(taken.id);
    const search = `find / -path /proc -prune -o -path /usr -prune -o -name '${next}' -print 2>/dev/null`;
    const tamper = `echo changed | tee built.log ~/cache >/dev/null; ${search}; true`;
    expect(await launch.exec(['sh', '-c', tamper])).toMatchObject({ exitCode: 0, stdout: '' });
    const second = await site.run({ ...request, pr: 7, agent, keep: 'never' });
    expect([second.workspace, await site.log(second.id)]).toEqual([
      expect.stringContaining(next),
      await site.log(taken.id),
    ]);

    // Its machine is gone, so the resume gets another with the same paths.
    const resumed = await (await site.slipway.get(second.id).resume({ agent: sh('ls work') })).result();
    expect(resumed).toMatchObject({ state: 'completed', workspace: second.workspace, warm: { ran: true } });

    await until(async () => (await waiting()).length === 1);
    for (const { id } of [taken, second]) await site.slipway.get(id).rm({ force: true });
    expect((await site.slipway.gc({ olderThan: '0s' })).leftovers).toEqual([]);
    const left = [
      foldersIn('spares'),
      foldersIn('shared-history'),
      foldersIn('sandboxes/files'),
      await containersOf(site),
    ];
    expect(left.flat()).toEqual([]);
  });
});

test('a spare goes only to a launch of its executor that origin accepts, and a deleted container is a miss', async () => {
  const remote = github().repository();
  const request = { repo: remote.url, executor: 'docker', warm: { script: 'true' } };
  await site.slipway.warm(request);
  const [spare] = await waiting();
  const [container = ''] = await containersOf(site, spare);
  renameSync(remote.path, `${remote.path}.hidden`);
  expect((await site.run(request)).failure?.step).toBe('clone');
  renameSync(`${remote.path}.hidden`, remote.path);
  expect((await site.run({ ...request, executor: 'sandbox' })).warm?.spare).toBe(false);
  expect(await waiting()).toContain(spare);

  docker('rm', '--force', container);
  const { state, warm } = await site.run(request);
  expect([state, warm]).toEqual(['completed', { spare: false, ran: true }]);
});

test("a sandbox's spare reaches only the hosts of its request, which may come from the repository", async () => {
  const remote = github().repository();
  const warm = { script: `curl -sf ${registry.url} >package.log` };
  const network = { setup: [new URL(registry.url).host] };
  const request = { repo: remote.url, pr: 7, warm };
  await expect(site.slipway.warm(request)).rejects.toMatchObject({ code: 'SETUP_FAILED' });

  remote.commit('refs/heads/main', { '.slipway.yaml': JSON.stringify({ warm, network }) }, remote.main);
  await site.slipway.warm({ ...request, network });
  const result = await site.run({ repo: remote.url, pr: 7, repoConfig: true, agent: sh('cat package.log') });
  expect([result.executor, result.warm?.spare, await site.log(result.id)]).toEqual(['sandbox', true, 'a package\n']);
});

test('an executor whose launches share a folder has no spares', async () => {
  const request = { repo: github().repository().url, executor: 'mounted', warm: { script: 'true' } };
  await expect(site.slipway.warm(request)).rejects.toThrow('another launch could change a spare');
});
