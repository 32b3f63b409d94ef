import { writeFileSync } from 'node:fs';
import { afterAll, describe, expect, test } from '@jest/globals';
import { parseConfig } from '../../contract/config.ts';
import { readDocument } from '../../contract/document.ts';
import { docker, kubectl, KUBERNETES, podsOf } from '../support/remote.ts';
import { sh, useSite } from '../support/site.ts';
import { startSprites } from '../support/sprites.ts';
import { checkpointWith } from '../support/storage.ts';
import { until } from '../support/wait.ts';

const sprites = await startSprites();
afterAll(() => sprites.close());
const fly = { type: 'sprites', tokenEnv: 'SPRITES_TOKEN', apiUrl: sprites.apiUrl } as const;
const written = `executors:
  pods:
    { type: kubernetes, context: slipway, namespace: agents, image: 'full:1', resources: { limits: { memory: 200Mi, cpu: 1.5 }, requests: { cpu: 0.1 } },
      pod: { hostNetwork: true, containers: [{ name: agent, securityContext: { runAsUser: 1234 } }] } }`;

const site = useSite({
  timing: { provision: '20s', heartbeat: '2s', checkpoint: '2s' },
  env: { SPRITES_TOKEN: sprites.token, WRONG_TOKEN: 'a-wrong-token', MY_SECRET: 'a-secret-value' },
  config: () => ({
    secrets: ['MY_SECRET'],
    executors: {
      ...parseConfig(readDocument(Buffer.from(written), Error), 'config').executors,
      huge: { ...KUBERNETES, resources: { requests: { cpu: '1000' } } },
      noImage: { ...KUBERNETES, image: 'localhost:1/absent' },
      bare: { ...KUBERNETES, image: 'bare:1' },
      forbidden: { ...KUBERNETES, namespace: 'default' },
      misspelt: { ...KUBERNETES, pod: { hostNetwrok: true } },
      fly,
      refused: { ...fly, tokenEnv: 'WRONG_TOKEN' },
      unset: { ...fly, tokenEnv: 'UNSET_TOKEN' },
    },
  }),
});
const on = (executor: string) => ({ repo: site.remote().path, executor });

test('a pod or a sprite that cannot be had names the cause, and leaves nothing behind', async () => {
  const causes = {
    huge: /not ready within 20s.*Insufficient cpu/,
    noImage: /ErrImagePull|ImagePullBackOff/,
    bare: /no git and node/,
    forbidden: /forbidden.*"default"/,
    misspelt: /hostNetwrok/,
    refused: /refused the token in WRONG_TOKEN, with 401: Unauthorized/,
    unset: /UNSET_TOKEN is not set/,
  };
  const results = await Promise.all(Object.keys(causes).map((executor) => site.run(on(executor))));
  expect(results.map(({ failure }) => failure)).toMatchObject(
    Object.values(causes).map((cause) => ({ code: 'PROVISION_FAILED', message: expect.stringMatching(cause) })),
  );
  expect([await podsOf(site), sprites.all.size]).toEqual([[], 0]);
});

describe('a pod', () => {
  test("has its profile's fragment and no token, and when it is killed for memory says so and gives up its work", async () => {
    const script = 'id -u; touch work; node -e "for (a = []; ; ) a.push(Buffer.alloc(1e7, 1))"';
    const { id, failure, snapshot } = await site.run({
      ...on('pods'),
      id: site.id(`An_Id.${'x'.repeat(70)}`),
      agent: sh(script),
    });
    const { spec } = JSON.parse(kubectl('get', 'pod', ...(await podsOf(site, id)), '-ojson'));
    expect([failure?.code, snapshot?.fileCount, spec.automountServiceAccountToken]).toEqual([
      'OUT_OF_MEMORY',
      1,
      false,
    ]);
    expect(await site.log(id)).toMatch(/^1234\n/);
  });

  test('that is evicted leaves its last checkpoint as the snapshot, and a resume makes another', async () => {
    const launch = await site.slipway.launch({ ...on('pods'), agent: sh('touch work; sleep 600') });
    await checkpointWith(site.home, launch.id, 'work');
    const [[name], file] = [await podsOf(site, launch.id), site.path()];
    writeFileSync(file, JSON.stringify({ apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name } }));
    kubectl('create', `--raw=/api/v1/namespaces/agents/pods/${name}/eviction`, '-f', file);
    expect(await launch.result()).toMatchObject({
      failure: { code: 'PROCESS_LOST', message: expect.stringMatching(/evicted.*is lost/) },
      snapshot: { fileCount: 1 },
      checkpoint: { ageSeconds: expect.any(Number) },
    });
    expect(await launch.diff({ stat: true })).toContain('work');
    expect((await (await launch.resume({ agent: sh('test -f work') })).result()).state).toBe('completed');
  });
});

describe('a sprite', () => {
  test('is waited for through a 429, stays awake with no worker while its agent runs, and then sleeps with its work', async () => {
    sprites.state.refusals = 2;
    const agent = sh('echo "$MY_SECRET ${SPRITES_TOKEN-none}"; until [ -e /stop ]; do sleep 0.1; done; touch work');
    const launch = await site.slipway.launch({ ...on('fly'), secrets: ['MY_SECRET'], agent });
    const [[name, sprite]] = [...sprites.all];
    expect((await launch.status()).steps[1].ms).toBeGreaterThan(4000);

    // This one has nothing running, so it shows when an idle sprite has gone cold.
    await site.run(on('fly'));
    await site.killWorker();
    await until(() => sprites.state.pauses === 1 && Date.now() - sprite.activeAt > 3000 && sprite.sessions === 0);
    docker('exec', name, 'touch', '/stop');
    await site.startWorker();
    expect([(await launch.result()).snapshot?.fileCount, await site.log(launch.id)]).toEqual([1, '*** none\n']);

    await until(() => sprite.status === 'cold');
    expect((await launch.exec(['ls', 'work'])).exitCode).toBe(0);
    expect(sprites.state.urls.join()).not.toMatch(new RegExp(`${sprites.token}|a-secret-value`));
  });

  test("is found by gc on any page of the list, and another's is not", async () => {
    const ours = [...sprites.all.keys()][0].slice(0, 21);
    const [others, orphans] = [
      ['slipway-another-host', 'zoo'],
      [`${ours}z1`, `${ours}z2`],
    ];
    await Promise.all([...others, ...orphans].map(sprites.create));
    expect((await site.slipway.gc()).leftovers.map(({ id }) => id)).toEqual(orphans);
    expect([sprites.all.size, others.every((it) => sprites.all.has(it))]).toEqual([4, true]);
  });
});
