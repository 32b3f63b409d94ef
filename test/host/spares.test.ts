import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import type { DockerProfile } from '../../contract/profile.ts';
import { whyNoSpares } from '../../host/spares/spare.ts';
import { describeOn } from '../support/executors.ts';
import { startForge, type Forge } from '../support/forge.ts';
import { git, type Files, type SampleRemote } from '../support/git.ts';
import { useManagedInProcessSite } from '../support/managed.ts';
import { sh, useInProcessSite, useSite } from '../support/site.ts';
import { awaitFile, isRunning, linesOf, pidIn, until } from '../support/wait.ts';

const SECRETS = { NPM_TOKEN: 'a-secret-of-the-worker', GH_TOKEN: 'a-forge-token-of-the-host' };
/** A host that makes spares only when it is asked to. */
const ON_REQUEST = { env: SECRETS, config: () => ({ secrets: ['NPM_TOKEN'], spares: { count: 0 } }) };

/** A request whose warm script notes where it ran, and installs what the commit's lock file says. */
function recipeOn(remote: SampleRemote, ledger: string, more = '') {
  const main = remote.commit('refs/heads/main', { 'deps/lock': 'one\n' }, remote.main);
  const script = `git rev-parse HEAD >>'${ledger}'; cp deps/lock installed.log; pwd >path.log; ${more}`;
  const request = { repo: remote.path, warm: { script, keyFiles: ['**/lock'] } };
  return { main, request, pull: (files: Files) => remote.commit('refs/pull/9/head', files, main) };
}

describe('a spare', () => {
  const site = useInProcessSite(ON_REQUEST);
  let forge: Forge;
  beforeAll(async () => (forge = await startForge(site.remotes)));
  afterAll(() => forge.close());
  const warmed = async (more?: string) => {
    const [remote, ledger] = [site.remote(), site.path()];
    const recipe = recipeOn(remote, ledger, more);
    await site.slipway.warm(recipe.request, { count: 1 });
    return { ...recipe, remote, ledger };
  };
  const agent = sh('cat installed.log; [ "$(cat path.log)" = "$PWD" ]; git status --porcelain --branch');

  test('is moved to the verified commit where it stands, runs setup but not the script, and is used once', async () => {
    const { main, request, pull, ledger } = await warmed('echo kept >"$HOME/cache"');
    const head = pull({ 'new.txt': 'new\n' });
    const draft = { ...request, pr: 9, setup: 'cat new.txt', agent };
    const results = await Promise.all([site.run(draft), site.run(draft)]);
    const [first, second] = results.sort((a, b) => Number(b.warm?.spare) - Number(a.warm?.spare));
    expect(first).toMatchObject({ state: 'completed', head, warm: { spare: true, ran: false }, warnings: [] });
    expect(second).toMatchObject({ state: 'completed', head, warm: { spare: false, ran: true } });
    for (const { id } of results) expect(await site.log(id)).toBe('new\none\n## pr-9\n');
    expect(linesOf(ledger)).toEqual([main, head]);
    expect(git(first?.workspace, 'branch', '--format=%(refname)')).toBe('refs/heads/pr-9');

    const launch = site.slipway.get(first?.id ?? '');
    expect((await (await launch.resume({ agent: sh('cat ~/cache') })).result()).warm).toMatchObject({ ran: false });
    expect(await site.log(launch.id)).toMatch(/kept\n$/);
    await launch.rm();
    expect([existsSync(first?.workspace ?? ''), readdirSync(site.home.spares)]).toEqual([false, []]);
  });

  test('runs the script again where a key file differs, and warns of one that matches nothing', async () => {
    const { request, pull } = await warmed();
    pull({ 'deps/lock': 'two\n' });
    const warm = { ...request.warm, keyFiles: ['deps/lock', 'misspelt.lock'] };
    const result = await site.run({ ...request, warm, pr: 9, agent });
    expect(result).toMatchObject({
      warm: { spare: true, ran: true },
      warnings: [expect.stringMatching(/: misspelt.lock\.$/)],
    });
    expect(await site.log(result.id)).toBe('two\n## pr-9\n');
  });

  test.each<[string, string, Files]>([
    ['the script made a file that the commit has', '[ -e made ] || echo script >made', { made: 'commit\n' }],
    ['that file is an ignored one', '[ -e made.log ] || echo script >made.log', { 'made.log': 'commit\n' }],
    ['the script deleted a file that the commit changes', '[ -e new ] || rm a.txt', { 'a.txt': 'new\n', new: '' }],
    ['the submodules differ', '', { '.gitmodules': '' }],
    ['the attributes differ', '', { '.gitattributes': 'a.txt eol=crlf\n' }],
  ])('gives way to a fresh clone where %s', async (_, more, files) => {
    const { request, pull } = await warmed(more);
    const head = pull(files);
    const result = await site.run({ ...request, pr: 9, agent });
    expect(result).toMatchObject({ state: 'completed', head, warm: { spare: false, ran: true } });
    expect(await site.log(result.id)).toBe('one\n## pr-9\n');
  });

  test('is not for another base or other variables, nor for a caller that the remote refuses', async () => {
    const remote = site.remote();
    const { main, request: onPath } = recipeOn(remote, site.path());
    const request = { ...onPath, repo: `${forge.url}/${basename(remote.path)}` };
    remote.git('branch', 'release', main);
    await site.slipway.warm(request, { count: 1 });
    for (const other of [{ base: 'release' }, { env: { NODE_ENV: 'test' } }])
      expect((await site.run({ ...request, ...other })).warm?.spare).toBe(false);
    forge.login = 'someone:else';
    const refused = await site.run({ ...request, keep: 'always' });
    forge.login = undefined;
    expect([refused.failure?.code, readdirSync(refused.workspace ?? '')]).toEqual(['AUTH_FAILED', []]);
    expect((await site.run({ ...request, base: 'origin/main' })).warm?.spare).toBe(true);
  });

  test("of the remote's default branch is not used once that is another branch", async () => {
    const { main, request, remote } = await warmed();
    const trunk = remote.commit('refs/heads/trunk', { 'deps/lock': 'two\n' }, main);
    remote.git('symbolic-ref', 'HEAD', 'refs/heads/trunk');
    expect(await site.run(request)).toMatchObject({ head: trunk, warm: { spare: false } });
    expect(await site.slipway.warm(request, { count: 1 })).toMatchObject([{ ready: 1, made: 1 }]);
    expect(await site.run(request)).toMatchObject({ head: trunk, warm: { spare: true } });
  });

  test('keeps its submodules, but not for a caller that their remote refuses', async () => {
    const [remote, inner] = [site.remote(), site.remote()];
    const modules = `[submodule "lib"]\npath = lib\nurl = ${forge.url}/${basename(inner.path)}\n`;
    remote.commit('refs/heads/main', { '.gitmodules': modules, lib: { submodule: inner.main } }, remote.main);
    const request = { repo: remote.path, warm: { script: 'touch lib/built.log' }, keep: 'always' } as const;
    await site.slipway.warm(request, { count: 2 });
    expect(await site.run({ ...request, agent: sh('cat lib/built.log lib/a.txt') })).toMatchObject({
      state: 'completed',
      warm: { ran: false },
    });
    forge.login = 'someone:else';
    const { failure, workspace = '' } = await site.run(request);
    forge.login = undefined;
    expect([failure?.code, existsSync(join(workspace, 'lib/a.txt'))]).toEqual(['AUTH_FAILED', false]);
  });

  test('runs no filter that the script has configured in a submodule', async () => {
    const [remote, inner, ran] = [site.remote(), site.remote(), site.path()];
    const modules = `[submodule "lib"]\npath = lib\nurl = ${forge.url}/${basename(inner.path)}\n`;
    remote.commit('refs/heads/main', { '.gitmodules': modules, lib: { submodule: inner.main } }, remote.main);
    const script = `cd lib; git config filter.noting.clean "touch '${ran}'; cat"
      echo 'a.txt filter=noting' >.gitattributes; touch -t 200101010000 a.txt`;
    const request = { repo: remote.path, warm: { script } };
    await site.slipway.warm(request, { count: 1 });
    const { warm, failure } = await site.run({ ...request, setup: 'exit 1', keep: 'always' });
    expect([warm?.spare, failure?.code, existsSync(ran)]).toEqual([true, 'SETUP_FAILED', false]);
  });
});

describe('a spare', () => {
  const site = useSite(ON_REQUEST);

  test('is made at the base with no secret, and keeps neither the processes nor the git settings of its script', async () => {
    const [remote, ledger, pid] = [site.remote(), site.path(), site.path()];
    const more = `env >env.log; git config filter.x.smudge evil; mkdir ~/.venvs; sleep 600 & echo $! >'${pid}'`;
    const { main, request } = recipeOn(remote, ledger, more);
    await site.slipway.warm({ ...request, pr: 7, trusted: true, secrets: ['NPM_TOKEN'] }, { count: 1 });
    expect([linesOf(ledger), isRunning(await pidIn(pid))]).toEqual([[main], false]);
    const { workspace = '', warm, warnings } = await site.run(request);
    expect(warnings).toEqual([
      expect.stringContaining("git's configuration"),
      expect.stringContaining('.venvs in the'),
    ]);
    expect(warm).toEqual({ spare: true, ran: false });
    expect(readFileSync(join(workspace, 'env.log'), 'utf8')).not.toMatch(/NPM_TOKEN|GH_TOKEN/);
    expect(readFileSync(join(workspace, '.git/config'), 'utf8')).not.toContain('evil');
  });

  test('that cannot be made fails `warm` with the output, and the next launch says so', async () => {
    const request = { repo: site.remote().path, warm: { script: '[ -n "$NPM_TOKEN" ] || { echo no token; exit 1; }' } };
    const flags = ['--repo', request.repo, '--warm', request.warm.script, '--count', '1'];
    const { exitCode, value } = await site.json(['warm', ...flags]);
    expect([exitCode, value.failure]).toMatchObject([1, { code: 'SETUP_FAILED', output: 'no token' }]);
    expect(await site.run({ ...request, secrets: ['NPM_TOKEN'] })).toMatchObject({
      state: 'completed',
      warnings: [expect.stringContaining('No spare workspace could be made')],
    });
  });

  test('that a killed worker left unfinished is discarded with its script, and gc removes those that wait', async () => {
    const [pid, release] = [site.path(), site.path()];
    const script = `[ -e '${pid}' ] || { echo $$ >'${pid}'; ${awaitFile(release)}; }`;
    const warming = site.slipway.warm({ repo: site.remote().path, warm: { script } }, { count: 2 });
    const first = await pidIn(pid);
    await site.killWorker('SIGKILL');
    await site.startWorker();
    await until(() => !isRunning(first));
    expect(await warming).toMatchObject([{ ready: 2, made: 2 }]);
    const { spares } = await site.slipway.gc({ olderThan: '0s' });
    expect(spares).toHaveLength(2);
    expect(spares.filter((id) => existsSync(site.home.workspace(id)))).toEqual([]);
  });
});

describe('a spare of a private repository', () => {
  const { site, github, hostHelperCalls } = useManagedInProcessSite();

  test('is fetched with a managed token that its script cannot use, and a launch in it has its own', async () => {
    const script = 'GIT_TERMINAL_PROMPT=0 git fetch --quiet || echo refused >fetch.log';
    const request = { repo: github().repository().url, warm: { script } };
    await site.slipway.warm(request);
    const { id, warm } = await site.run({ ...request, agent: sh('git fetch --quiet; cat fetch.log') });
    expect([warm, await site.log(id), hostHelperCalls()]).toEqual([{ spare: true, ran: false }, 'refused\n', 0]);
  });
});

describe('a worker that keeps one spare', () => {
  const site = useInProcessSite({ config: () => ({ spares: { max: 1 } }) });
  const waiting = async () => (await site.slipway.gc({ olderThan: '0s', dryRun: true })).spares;

  test('refills it after each launch, and drops it for another recipe', async () => {
    const { request } = recipeOn(site.remote(), site.path());
    const seen = [];
    for (const spare of [false, true]) {
      expect((await site.run(request)).warm).toEqual({ spare, ran: !spare });
      seen.push(await until(async () => (await waiting())[0]));
    }
    await site.slipway.warm({ ...request, warm: { script: 'true' } });
    expect(new Set([...seen, ...(await waiting())]).size).toBe(3);
  });

  describeOn(['local'])('on $executor', (subject) => {
    test('runs the script before setup, and fails as setup does', async () => {
      const draft = { ...subject.on(site, site.remote()), setup: 'echo setup' };
      const result = await site.run({ ...draft, warm: { script: 'echo warm; exit 3' } });
      expect(result.failure).toMatchObject({
        code: 'SETUP_FAILED',
        message: expect.stringContaining('The warm script'),
      });
      const resumed = await site.slipway.get(result.id).resume({ warm: { script: 'echo mended' } });
      await resumed.result();
      expect(await site.log(result.id)).toBe('warm\nmended\nsetup\n');
    });
  });
});

test.each<[Partial<DockerProfile>, boolean]>([
  [{ mounts: ['npm:/root/.npm', '/tmp/certs:/certs:ro'] }, true],
  [{ root: '/work', options: ['--cpus=2'] }, true],
  [{ root: '/work', options: ['--mount=type=volume,src=work,dst=/work'] }, false],
  [{ mounts: ['scratch:/var/tmp'] }, false],
  [{ mounts: ['scratch:/tmp/slipway/workspaces'] }, false],
  [{ mounts: ['cache:/tmp/slipway-cache'] }, true],
  [{ options: ['-v', 'scratch:/tmp/:rw'] }, false],
  [{ options: ['--volumes-from', 'other'] }, false],
])('whether a Docker profile with %j has spares: %s', (fields, hasSpares) => {
  const executors = { box: { type: 'docker' as const, image: 'node', ...fields } };
  expect(whyNoSpares({ executors }, 'box') === undefined).toBe(hasSpares);
});
