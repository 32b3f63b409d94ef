import { expect, test } from '@jest/globals';
import { describeOn } from '../support/executors.ts';
import { useManagedInProcessSite } from '../support/managed.ts';
import { sh } from '../support/site.ts';

const { site, github } = useManagedInProcessSite({
  env: { NPM_TOKEN: 'the-registry-token', STATIC_TOKEN: 'a-static-token' },
  config: ({ host, app }) => ({
    credentials: [
      { host, app },
      { host: 'static.test', tokenEnv: 'STATIC_TOKEN' },
    ],
    secrets: ['NPM_TOKEN'],
  }),
});

describeOn(['local'])('on $executor', ({ on }) => {
  test('with `access: read` the agent can fetch but not push, and `push` on the host still writes', async () => {
    const remote = github().repository();
    const agent = sh('git fetch -q origin; if git push -q origin HEAD:refs/heads/x; then exit 1; fi; touch work.txt');
    const launch = await site.start({ ...on(site, remote), access: 'read', agent });
    expect((await launch.result()).failure).toBeUndefined();
    const { branch } = await launch.push();
    expect([remote.git('branch', '--list', 'x'), remote.git('ls-tree', branch, 'work.txt')]).toEqual([
      '',
      expect.stringContaining('work.txt'),
    ]);
  });

  test('a trusted pull request gets a token that only reads, and only if it asks', async () => {
    const remote = github().repository();
    const request = { ...on(site, remote), pr: 7, trusted: true, agent: sh('git ls-remote -q origin >/dev/null') };
    const [without, asking] = [await site.run(request), await site.run({ ...request, access: 'read' })];
    expect([without.failure?.code, asking.failure]).toEqual(['AGENT_FAILED', undefined]);
    const tokens = github().state.minted.filter(({ repositories }) => repositories?.includes(remote.name));
    expect([...new Set(tokens.flatMap(({ permissions }) => Object.values(permissions)))]).toEqual(['read']);
  });

  test('`setupSecrets` reach warm and setup, masked, and neither the agent, a command nor cleanup', async () => {
    const show = (name: string) => `echo "${name} \${NPM_TOKEN-none}"`;
    const scripts = { warm: { script: show('warm') }, setup: show('setup'), cleanup: show('cleanup') };
    const request = { ...on(site, site.remote()), setupSecrets: ['NPM_TOKEN'], agent: sh(show('agent')) };
    const launch = await site.start({ ...request, ...scripts });
    await launch.result();
    expect((await launch.exec(['sh', '-c', show('exec')])).stdout).toBe('exec none\n');
    await (await launch.resume({ keep: 'never' })).result();
    const lines = new Set((await site.log(launch.id)).trim().split('\n'));
    expect([...lines]).toEqual(['warm ***', 'setup ***', 'agent none', 'cleanup none']);
  });
});

test('`access: read` is refused where the token cannot be narrowed, before origin is contacted', async () => {
  for (const repo of ['https://static.test/acme/app', site.remote().path]) {
    const { failure } = await site.run({ repo, access: 'read' });
    expect(failure).toMatchObject({ code: 'AUTH_FAILED', step: 'provision', field: 'access' });
  }
});

test('a setup secret must be one that the worker allows', async () => {
  const { failure } = await site.run({ repo: site.remote().path, setupSecrets: ['STATIC_TOKEN'] });
  expect(failure).toMatchObject({ code: 'INVALID_REQUEST', field: 'setupSecrets' });
});
