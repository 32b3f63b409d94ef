import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from '@jest/globals';
import type { Launch } from '../../client/index.ts';
import { ACROSS_MACHINES, describeOn } from '../support/executors.ts';
import { git } from '../support/git.ts';
import type { Github } from '../support/github.ts';
import { filesHolding, useManagedSite } from '../support/managed.ts';
import { sh } from '../support/site.ts';
import { until } from '../support/wait.ts';

const STALE = {
  GIT_CONFIG_COUNT: '5',
  ...Object.fromEntries(
    [
      ['alias.first', 'status'],
      ['credential.helper', ''],
      ['credential.helper', '!agentctl git-credential'],
      ['credential.useHttpPath', 'true'],
      ['alias.last', 'log'],
    ].flatMap(([key, value], at) => [
      [`GIT_CONFIG_KEY_${at}`, key],
      [`GIT_CONFIG_VALUE_${at}`, value],
    ]),
  ),
};
const LOGINS = { GH_TOKEN: 'hosts-gh-token', GITLAB_TOKEN: 'hosts-gitlab-token', SSH_AUTH_SOCK: '/hosts/agent' };

const { site, github, hostHelperCalls } = useManagedSite({
  env: { ...LOGINS, ...STALE, BASH_ENV: '${EARLIER}/$NAME.sh' },
});
const variablesOf = (text: string) => Object.fromEntries(text.split('\n').map((line) => line.split(/=(.*)/s)));
const blockOf = (env: Record<string, string>) =>
  Array.from(
    { length: Number(env.GIT_CONFIG_COUNT) },
    (_, at) => `${env[`GIT_CONFIG_KEY_${at}`]}=${env[`GIT_CONFIG_VALUE_${at}`]}`,
  );

describeOn(ACROSS_MACHINES)('a launch on its own branch, on $executor', (subject) => {
  let remote: ReturnType<Github['repository']>;
  let launch: Launch;
  let callsBefore = 0;
  const shell = (script: string, env = {}) => launch.exec(['/bin/sh', '-ec', script], { env });
  const fill = (url: string, before = '') =>
    launch.exec(['/bin/sh', '-c', `git=$(command -v git); ${before} "$git" credential fill`], {
      stdin: `url=${url}\n`,
    });

  beforeAll(async () => {
    remote = github().repository();
    callsBefore = hostHelperCalls();
    const profile = 'PATH=/usr/local/bin:/usr/bin:/bin';
    launch = await site.start({
      ...subject.on(site, remote),
      env: { EARLIER: '/tmp', NAME: 'absent' },
      setup: `git fetch --quiet; mkdir .git-home; echo '${profile}' >.git-home/.profile`,
      agent: { command: ['sleep', '600'] },
    });
    await launch.started();
  });

  test('is managed by default, with one token that is narrowed to its repository', async () => {
    expect((await launch.status()).credentials).toBe('managed');
    expect(github().state.minted.filter(({ repositories }) => repositories?.includes(remote.name))).toMatchObject([
      { repositories: [remote.name], permissions: { contents: 'write', pull_requests: 'write', issues: 'read' } },
    ]);
  });

  test('can fetch and push', async () => {
    const { exitCode } = await shell('git fetch --quiet; git push --quiet origin HEAD:refs/heads/pushed');
    expect([exitCode, remote.git('rev-parse', 'pushed')]).toEqual([0, remote.main]);
  });

  test("has the block after the entries that were there, less another launch's, and no login of the host's", async () => {
    const env = variablesOf((await launch.exec(['env'])).stdout);
    expect(blockOf(env).slice(-3)).toEqual([
      'credential.helper=',
      'credential.helper=!"$SLIPWAY_AGENTCTL" git-credential',
      'credential.useHttpPath=true',
    ]);
    expect(blockOf(env).slice(0, -3)).toEqual(subject.isOnHost ? ['alias.first=status', 'alias.last=log'] : []);
    expect(Object.keys(LOGINS).filter((name) => name in env)).toEqual([]);
    expect(env.PATH.split(':')[0]).toBe(env.SLIPWAY_SHIMS);
  });

  test('has a helper that works with an empty PATH, from a path with a space, and without the shims', async () => {
    expect((await shell('echo "$SLIPWAY_AGENTCTL"')).stdout).toContain(' ');
    const { stdout } = await fill(remote.url, 'rm -r "$SLIPWAY_SHIMS"; PATH= NODE_OPTIONS=--require=/absent');
    expect(stdout).toMatch(/username=x-access-token\npassword=ghs_/);
  });

  test("fails where the helper is missing, and asks neither the host's helper nor a prompt", async () => {
    const answer = await fill(remote.url, 'SLIPWAY_AGENTCTL=/absent SSH_ASKPASS=/bin/echo');
    expect(answer).toMatchObject({
      exitCode: 128,
      stdout: '',
      stderr: expect.stringContaining('terminal prompts disabled'),
    });
  });

  test('gets nothing for another repository, host or scheme, or for a path that climbs out', async () => {
    const other = github().repository().url;
    const urls = [
      other,
      remote.url.replace('127.0.0.1', 'localhost'),
      remote.url.replace('http', 'https'),
      `${remote.url}/../x`,
      github().url,
    ];
    for (const answer of await Promise.all(urls.map((url) => fill(url)))) {
      expect(answer).toMatchObject({
        exitCode: 128,
        stdout: '',
        stderr: expect.stringContaining('only for its own repository'),
      });
    }
  });

  test.each(['bash', 'sh'])(
    'has the shims first under `%s -lc`, once, with a profile that replaces PATH',
    async (name) => {
      const { workspace = '' } = await launch.status();
      const env = { HOME: join(workspace, '.git-home') };
      const script =
        'echo "$SLIPWAY_SHIMS"; echo "$PATH"; bash -lc \'bash -c "echo \\$PATH"\'; PATH=/mine; echo "$PATH"';
      const [shims, ...paths] = (await launch.exec([name, '-lc', script], { env })).stdout.trim().split('\n');
      const repaired = `${shims}:/usr/local/bin:/usr/bin:/bin`;
      expect(paths).toEqual([repaired, repaired, '/mine']);
    },
  );

  test("leaves a call's own PATH as it is, also under bash", async () => {
    const { stdout } = await launch.exec(['bash', '-c', 'echo "$PATH"'], { env: { PATH: '/usr/bin:/bin' } });
    expect(stdout).toBe('/usr/bin:/bin\n');
  });

  test('sources an earlier BASH_ENV once, before the repair, even where that leads back to the fragment', async () => {
    const earlier = 'echo sourced; PATH=/usr/bin:/bin; . "$BASH_ENV"; bash -c true; PATH=/earlier:$PATH';
    const { stdout } = await shell(
      'echo "$FILE" >.git-home/earlier; SLIPWAY_BASH_ENV=.git-home/earlier bash -c \'echo "${PATH#"$SLIPWAY_SHIMS"}"\'; stat -c %a "$BASH_ENV"',
      { FILE: earlier },
    );
    expect(stdout).toBe('sourced\n:/earlier:/usr/bin:/bin\n600\n');
    expect((await shell('echo "$SLIPWAY_BASH_ENV"')).stdout).toBe(subject.isOnHost ? '/tmp/absent.sh\n' : '\n');
  });

  test("ends its lease with the run, and never falls back to the host's login", async () => {
    await launch.stop();
    expect(await shell('git fetch')).toMatchObject({
      exitCode: 128,
      // In the sandbox, origin closes with the lease.
      stderr: expect.stringContaining(subject.executor === 'sandbox' ? 'error: 403' : 'lease has ended'),
    });
    expect(hostHelperCalls()).toBe(callsBefore);
  });

  test('masks a token that the agent prints in pieces, and stores it nowhere', async () => {
    const print =
      'echo "url=$(git config remote.origin.url)" | git credential fill | sed -n s/^password=//p | fold -w 7 | while read -r piece; do printf %s "$piece"; sleep 0.01; done; exit 1';
    await launch.resume({ setup: 'true', agent: sh(print) });
    const result = await launch.result();
    expect([await site.log(launch.id), result.failure?.output]).toEqual(['***', '***']);
    const tokens = github().state.minted.map(({ token }) => token);
    expect(filesHolding(site.root, tokens)).toEqual([]);
    const stored =
      JSON.stringify(result) + readFileSync(site.home.record(launch.id), 'utf8') + (await site.payloads(launch.id));
    expect(stored).not.toMatch(/ghs_|GIT_CONFIG_|shims/);
  });
});

test("under inherit it keeps the host's logins, PATH and BASH_ENV, and loses only another launch's entries", async () => {
  const before = hostHelperCalls();
  const { id, state } = await site.run({
    repo: github().repository().url,
    credentials: 'inherit',
    agent: sh('git fetch --quiet; env'),
  });
  const env = variablesOf(await site.log(id));
  expect([state, blockOf(env), hostHelperCalls() > before]).toEqual([
    'completed',
    ['alias.first=status', 'alias.last=log'],
    true,
  ]);
  expect(env).toMatchObject({
    PATH: site.env.PATH,
    BASH_ENV: site.env.BASH_ENV,
    GH_TOKEN: '***',
    SSH_AUTH_SOCK: '/hosts/agent',
  });
  expect(env.SLIPWAY_LEASE).toBeUndefined();
});

test('a push works after the first token has expired, and after the worker was killed and restarted', async () => {
  const remote = github().repository();
  const { state } = github();
  const [expired, killed] = [site.path(), site.path()];
  const push = (name: string) =>
    `until [ -e '${name}' ]; do sleep 0.05; done; touch '${name}.asking'; git push -q origin HEAD:refs/heads/$(basename '${name}')`;
  state.lifeMs = 4000;
  const keep = `echo url=${remote.url} | git credential fill | grep password >token`;
  const agent = sh(`${push(expired)}; ${push(killed)}`);
  const launch = await site.slipway.launch({ repo: remote.url, setup: keep, agent, outputs: ['token'] });
  state.lifeMs = 3_600_000;
  await until(() => Date.now() > (state.minted.at(-1)?.expiresAt ?? 0));
  writeFileSync(expired, '');
  await until(() => remote.git('branch', '--list', '*-file'));

  await site.killWorker();
  writeFileSync(killed, '');
  await until(() => existsSync(`${killed}.asking`));
  await site.startWorker();
  expect(await launch.result()).toMatchObject({ state: 'completed', outputs: { token: 'password=***\n' } });
  expect(git(remote.path, 'branch', '--list', '*-file').split('\n')).toHaveLength(2);
});

test('nothing is started where the managed environment cannot be made', async () => {
  const ran = site.path();
  const { failure } = await site.run({
    repo: github().repository().url,
    env: { GIT_CONFIG_COUNT: '9' },
    agent: sh(`touch '${ran}'`),
  });
  expect(failure).toMatchObject({ code: 'AGENT_START_FAILED', message: expect.stringContaining('GIT_CONFIG_COUNT') });
  expect(existsSync(ran)).toBe(false);
});
