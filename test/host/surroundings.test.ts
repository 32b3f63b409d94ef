import { existsSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, test } from '@jest/globals';
import { startForge, type Forge } from '../support/forge.ts';
import { git, writeFiles } from '../support/git.ts';
import { addLfsFile } from '../support/lfs.ts';
import { onlyPrograms, writeProgram } from '../support/programs.ts';
import { sh, useInProcessSite, useSite } from '../support/site.ts';

const site = useSite({ hasWorker: false });
const HOME = site.env.HOME ?? '';
let forge: Forge;
beforeAll(async () => (forge = await startForge(site.remotes)));
afterAll(() => forge.close());
afterEach(() => site.killWorker());

describe("the worker's git settings", () => {
  test('decide how a remote is reached, and nothing else', async () => {
    const [remote, sub, other, ran, hooks] = [site.remote(), site.remote(), site.remote(), site.path(), site.path()];
    const modules = `[submodule "sub"]\n\tpath = sub\n\turl = ../${basename(sub.path)}\n`;
    const files = { '.gitattributes': '* filter=spy\n', '.gitmodules': modules, sub: { submodule: sub.main } };
    const head = remote.commit('refs/pull/8/head', {}, remote.commit('refs/heads/main', files, remote.main));
    const spy = writeProgram(hooks, 'spy', `touch '${ran}'; cat`);
    for (const hook of ['post-checkout', 'reference-transaction', 'post-index-change'])
      writeProgram(hooks, hook, `touch '${ran}'`);
    const config = `
      [url "${forge.url}/"]\n insteadOf = https://forge.invalid/
      [credential]\n helper = "!f() { echo username=user; echo password=secret; }; f"
      [core]\n autocrlf = true\n hooksPath = ${hooks}\n fsmonitor = ${spy}\n symlinks = false\n sparseCheckout = true
      [filter "spy"]\n smudge = ${spy}
      [clone]\n defaultRemoteName = upstream
      [init]\n templateDir = ${site.root}\n defaultBranch = pr-8
      [remote "origin"]\n fetch = +refs/heads/*:refs/heads/*
      [fetch]\n prune = false\n recurseSubmodules = yes
      [safe]\n bareRepository = explicit
      [color]\n ui = always\n`;
    const settings = site.path();
    writeFiles('/', { [settings]: config });
    forge.login = 'user:secret';
    const env = {
      GIT_CONFIG_GLOBAL: settings,
      GIT_DIR: other.path,
      GIT_INDEX_FILE: site.path(),
      GIT_NAMESPACE: 'x',
      GIT_TRACE: '1',
      LANGUAGE: 'de',
    };
    await site.startWorker({ env });

    const before = other.git('for-each-ref');
    const result = await site.run({ repo: `https://forge.invalid/${basename(remote.path)}`, pr: 8 });
    expect([result.failure, result.head]).toEqual([undefined, head]);
    const read = (name: string) => readFileSync(join(result.workspace ?? '', name), 'utf8');
    expect([read('README.md'), read('sub/README.md')]).toEqual(['two\n', 'two\n']);
    expect(git(result.workspace, 'branch', '--format=%(refname)')).toBe('refs/heads/pr-8');
    expect([existsSync(ran), other.git('for-each-ref'), readFileSync(settings, 'utf8')]).toEqual([
      false,
      before,
      config,
    ]);
  });
});

describe("the worker's ssh", () => {
  const site = useInProcessSite();

  test('may leave a child behind that holds its output', async () => {
    const ssh = writeProgram(
      site.path(),
      'ssh',
      'sleep 600 </dev/null >/dev/null & for last; do :; done; exec sh -c "$last"',
    );
    await site.restartHost({ GIT_SSH_COMMAND: ssh });
    const remote = site.remote();
    expect((await site.run({ repo: `git@forge.invalid:${remote.path}`, pr: 7 })).head).toBe(remote.pr);
  });

  test('asks for the default branch while it fetches', async () => {
    const arrivals = site.path();
    const awaitBoth = `echo >>'${arrivals}'; until [ "$(wc -l <'${arrivals}')" -ge 2 ]; do sleep 0.05; done`;
    const ssh = writeProgram(site.path(), 'ssh', `${awaitBoth}; for last; do :; done; exec sh -c "$last"`);
    await site.restartHost({ GIT_SSH_COMMAND: ssh, GIT_SSH_VARIANT: 'simple' });
    const remote = site.remote();
    expect((await site.run({ repo: `git@forge.invalid:${remote.path}` })).head).toBe(remote.main);
  });
});

describe("the worker's environment", () => {
  const secrets = {
    GITHUB_TOKEN: 'canary-forge-token',
    ODDLY_NAMED: 'canary-other',
    SSH_AUTH_SOCK: '/canary/agent.sock',
    GH_CONFIG_DIR: '/canary/gh',
    no_proxy: 'user:canary-proxy@localhost',
    TEMPORAL_GRPC_META_X_KEY: 'canary-temporal',
    SLIPWAY_GATEWAY_TOKEN: 'canary-gateway',
  };

  test('reaches a pull request by the allow-list only, in its scripts, its agent and agentctl', async () => {
    writeFiles(HOME, { '.netrc': 'canary', '.git-credentials': 'https://user:canary@forge.invalid\n' });
    git('/', 'config', '--file', join(HOME, '.gitconfig'), 'credential.helper', 'store');
    await site.startWorker({ env: { ...secrets, LANG: 'C.UTF-8' } });
    const seen = site.path();
    const look = `{ env; ps eww -o command= -p "$PPID"; cat ~/.netrc; echo url=https://forge.invalid | git credential fill; } >>'${seen}' 2>&1 || true`;
    const prepare = `env >>'${seen}'\ngit clone {{repository.clone_url}} .\n{{repository.setup_script}}`;
    const remote = site.remote();
    for (const more of [{}, { prepare }]) {
      const result = await site.run({
        repo: remote.path,
        pr: 7,
        setup: look,
        agent: sh(look),
        env: { ASKED: 'yes' },
        ...more,
      });
      expect(result.failure).toBeUndefined();
    }
    const text = readFileSync(seen, 'utf8');
    expect(text).not.toContain('canary');
    for (const wanted of ['LANG=C.UTF-8', 'ASKED=yes', 'agentctl', 'could not read Username'])
      expect(text).toContain(wanted);
  });

  test("reaches a launch on a branch whole, less the worker's own secrets, and secrets are masked in what it prints", async () => {
    await site.startWorker({ env: secrets });
    const seen = site.path();
    const agent = sh(`env >'${seen}'; printf 'token: %.9s' "$GITHUB_TOKEN"; sleep 0.1; echo rge-token; exit 1`);
    const result = await site.run({ repo: site.remote().path, agent });
    const text = readFileSync(seen, 'utf8');
    for (const wanted of ['GITHUB_TOKEN=canary', 'SSH_AUTH_SOCK=/canary', 'ODDLY_NAMED=', `HOME=${HOME}`])
      expect(text).toContain(wanted);
    expect(text).not.toMatch(/^TEMPORAL_|canary-gateway/m);

    expect(result.failure?.output).toBe('token: ***');
    expect(
      readFileSync(site.home.log(result.id), 'utf8') + readFileSync(site.home.record(result.id), 'utf8'),
    ).not.toContain('canary');
  });
});

describe('a program that the worker lacks', () => {
  const site = useInProcessSite();

  test('is named, where it is git', async () => {
    await site.restartHost({ PATH: onlyPrograms(site.path(), ['sh']) });
    const { failure } = await site.run({ repo: site.remote().path });
    expect(failure).toMatchObject({ code: 'CLONE_FAILED', hint: expect.stringContaining('Install git') });
  });

  test('is named, where it is git-lfs and the commit has LFS files', async () => {
    await site.restartHost({ PATH: onlyPrograms(site.path(), ['git', 'sh', 'sleep']) });
    const remote = site.remote();
    addLfsFile(remote, 'large\n');
    const agent = sh(':');
    const { failure } = await site.run({ repo: remote.path, agent });
    expect(failure).toMatchObject({
      code: 'LFS_FAILED',
      message: expect.stringMatching(/big\.bin.*git-lfs is not installed/),
    });
    expect((await site.run({ repo: remote.path, agent, lfs: false })).state).toBe('completed');
  });
});
