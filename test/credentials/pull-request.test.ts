import { execFileSync } from 'node:child_process';
import { appendFileSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { describeOn, EACH_SYSTEM, LOCAL, type Subject } from '../support/executors.ts';
import { git, writeFiles } from '../support/git.ts';
import { filesHolding, useManagedInProcessSite, useManagedSite } from '../support/managed.ts';
import { sh } from '../support/site.ts';

const CANARIES = {
  FORGE_TOKEN: 'canary-in-a-variable',
  GITHUB_TOKEN: 'canary-of-the-host',
  SOME_LOGIN: 'canary-with-a-plain-name',
  NPM_TOKEN: 'canary-secret',
  ALICE: 'canary-of-an-owner',
  SSH_AUTH_SOCK: '/canary-ssh-agent',
  TEMPORAL_CODEC_AUTH: 'canary-of-temporal',
};

const { site, github, hostsToken } = useManagedSite({
  env: CANARIES,
  config({ host, app }) {
    writeFiles(site.root, { token: 'canary-in-a-file', command: 'canary-from-a-command' });
    return {
      credentials: [
        { host, app },
        { host: 'one.example.com', tokenEnv: 'FORGE_TOKEN' },
        { host: 'two.example.com', tokenFile: `${site.root}/token` },
        { host: 'three.example.com', tokenCommand: `cat ${site.root}/command` },
      ],
      secrets: ['NPM_TOKEN', 'UNSET_TOKEN'],
      owners: { alice: { tokenEnv: 'ALICE' } },
    };
  },
});

const submodules = (...urls: string[]) =>
  urls.map((url, at) => `[submodule "s${at}"]\npath = s${at}\nurl = ${url}\n`).join('');

/** Spaced out, so that masking cannot hide what a process has: its own environment, and what its parents started with. */
const DUMP = `{ env; pid=$$; while [ "$pid" -gt 1 ]; do
  if [ -d /proc/self ]; then
    cat /proc/$pid/environ /proc/$pid/cmdline; name=$(cat /proc/$pid/comm); pid=$(sed -n 's/^PPid:\\s*//p' /proc/$pid/status)
  else ps eww -o command= $pid; name=$(ps -o ucomm= $pid); pid=$(($(ps -o ppid= $pid))); fi
  case $name in node*) break;; esac; done; echo END; } | tr '\\0' '\\n' | sed 's/./& /g'`;

const argumentLists = () => execFileSync('ps', ['axww', '-o', 'command='], { encoding: 'utf8', maxBuffer: Infinity });

const PREPARE = 'git clone --quiet {{repository.clone_url}} .\n{{repository.setup_script}}';

function testCheckout({ on }: Subject, prepare?: string) {
  test('is checked out with a token that only reads, and then meets no secret and no lease', async () => {
    const remote = github().repository();
    const launch = await site.slipway.launch({
      ...on(site, remote),
      pr: 7,
      prepare,
      setup: DUMP,
      agent: sh(`${DUMP}; sleep 600`),
    });
    const terminal = await launch.shell({ command: ['sh', '-c', DUMP] });
    let seen = (await terminal.stdout.toArray()).join('');
    const secrets = ['canary', 'ghs_', hostsToken(), 'PRIVATE KEY'];
    expect(secrets.filter((secret) => argumentLists().includes(secret))).toEqual([]);

    const own = await launch.exec(['sh', '-c', 'env; git fetch']);
    expect(own.exitCode).toBe(128);
    expect(own.stdout).not.toMatch(/SLIPWAY_(?:LEASE|AGENTCTL|SHIMS)|BASH_ENV|git-credential/);
    const result = await launch.stop();
    seen = (seen + (await site.log(launch.id))).replaceAll(' ', '');
    expect([result.head, seen.match(/^END/gm)?.length]).toEqual([remote.pr, 3]);
    const all = seen + JSON.stringify(result) + (await site.payloads(launch.id));
    expect(secrets.filter((secret) => all.includes(secret.replace(' ', '')))).toEqual([]);
    expect([site.home.root, result.workspace ?? ''].flatMap((folder) => filesHolding(folder, secrets))).toEqual([]);
    expect(github().state.minted.at(-1)).toMatchObject({
      repositories: [remote.name],
      permissions: { contents: 'read', metadata: 'read' },
    });
  });
}

describeOn(EACH_SYSTEM)('a pull request on $executor', (subject) => testCheckout(subject));
describe('a pull request with a prepare script', () => testCheckout(LOCAL, PREPARE));

// It reads /proc.
(process.platform === 'linux' ? test : test.skip)(
  "the helper that a pull request's prepare started with gives nothing once its code runs",
  async () => {
    const setup = `was() { tr '\\0' '\\n' </proc/$$/environ | sed -n "s/^$1=//p"; }
git remote get-url origin | sed -E 's,(.*)://([^/]*)/,protocol=\\1\\nhost=\\2\\npath=,' |
  SLIPWAY_LEASE=$(was SLIPWAY_LEASE) "$(was SLIPWAY_AGENTCTL)" git-credential get || true`;
    const { id } = await site.run({ repo: github().repository().url, pr: 7, prepare: PREPARE, setup });
    expect(await site.log(id)).toMatch(
      /^(?=[^]*quit=1)(?=[^]*A pull request's code is given no credential)(?![^]*password)/,
    );
  },
);

describe('secrets', () => {
  const agent = sh(
    'echo "${NPM_TOKEN-none} ${FORGE_TOKEN-none} ${ALICE-none} ${TEMPORAL_CODEC_AUTH-none}" | tee /dev/stderr | tr a-z A-Z',
  );

  test('reach a child only by name, for a pull request only if it is trusted, and are masked', async () => {
    const repo = site.remote().path;
    const runs = await Promise.all([
      site.run({ repo, agent }),
      site.run({ repo, agent, pr: 7, trusted: true, secrets: ['NPM_TOKEN'] }),
    ]);
    const logs = await Promise.all(runs.map(async ({ id }) => (await site.log(id)).trim().split('\n').sort()));
    expect(logs).toEqual([
      ['NONE NONE NONE NONE', 'none none none none'],
      ['*** none none none', 'CANARY-SECRET NONE NONE NONE'],
    ]);
    await expect(site.start({ repo, pr: 7, secrets: ['NPM_TOKEN'] })).rejects.toMatchObject({
      code: 'INVALID_REQUEST',
      field: 'secrets',
    });
  });

  test.each([
    ['FORGE_TOKEN', { code: 'INVALID_REQUEST', field: 'secrets', step: 'pickHost' }],
    ['NPM_TOKN', { code: 'INVALID_REQUEST', hint: expect.stringContaining('Did you mean "NPM_TOKEN"') }],
    ['UNSET_TOKEN', { code: 'AUTH_FAILED', step: 'provision', hint: expect.stringContaining('up --restart') }],
  ])('%s is refused', async (name, failure) => {
    expect((await site.run({ repo: site.remote().path, secrets: [name] })).failure).toMatchObject(failure);
  });
});

describe('private submodules', () => {
  const { site, github } = useManagedInProcessSite();

  test('are read where the base lists them, also nested or by a relative address, and only during the checkout', async () => {
    const [remote, library, inner] = [github().repository(), github().repository(), github().repository()];
    const pinned = library.commit(
      'refs/heads/main',
      { '.gitmodules': submodules(inner.url), s0: { submodule: inner.main } },
      library.main,
    );
    const relative = `../${library.name.replace('acme/', '')}.git`;
    const base = remote.commit(
      'refs/heads/main',
      { '.gitmodules': submodules(relative), s0: { submodule: pinned } },
      remote.main,
    );
    remote.commit('refs/pull/8/head', { 'fork.txt': '' }, base);
    const [pull, own] = await Promise.all([
      site.run({ repo: remote.url, pr: 8 }),
      site.run({ repo: remote.url, agent: sh('git -C s0 fetch') }),
    ]);
    expect(git(`${pull.workspace}/s0/s0`, 'rev-parse', 'HEAD')).toBe(inner.main);
    expect(own.failure).toMatchObject({
      code: 'AGENT_FAILED',
      output: expect.stringContaining('only for its own repository'),
    });
    expect(github().state.minted.filter(({ repositories }) => repositories?.includes(library.name))).toMatchObject([
      { permissions: { contents: 'read' } },
    ]);
  });

  test.each(['managed', 'inherit'] as const)(
    'get nothing under %s where only the pull request names them',
    async (credentials) => {
      const [remote, other] = [github().repository(), github().repository()];
      remote.commit(
        'refs/pull/8/head',
        { '.gitmodules': submodules(other.url), s0: { submodule: other.main } },
        remote.main,
      );
      const { failure } = await site.run({ repo: remote.url, pr: 8, credentials });
      expect(failure).toMatchObject({
        code: 'AUTH_FAILED',
        step: 'fetchRef',
        hint: expect.stringContaining('--no-submodules'),
      });
      expect(github().state.minted.filter(({ repositories }) => repositories?.includes(other.name))).toEqual([]);
    },
  );
});

test("a submodule that only a pull request names meets none of the host's other logins, of which a managed launch warns", async () => {
  const [remote, other, open] = [github().repository(), github().repository(), github().repository()];
  github().state.open.add(open.name);
  for (const [at, { url, main }] of [other, open].entries()) {
    remote.commit(`refs/pull/${8 + at}/head`, { '.gitmodules': submodules(url), s0: { submodule: main } }, remote.main);
  }
  const login = `me:${hostsToken()}`;
  writeFileSync(`${site.env.HOME}/.netrc`, `machine 127.0.0.1\nlogin me\npassword ${hostsToken()}\n`);
  appendFileSync(
    `${site.env.HOME}/.gitconfig`,
    `[http "${github().url}"]\nextraHeader = Authorization: Basic ${btoa(login)}
[url "${other.url.replace('//', `//${login}@`)}"]\ninsteadOf = ${other.url}\n`,
  );
  const [refused, fetched] = await Promise.all([8, 9].map((pr) => site.run({ repo: remote.url, pr })));
  expect([refused.failure?.code, fetched.state]).toEqual(['AUTH_FAILED', 'completed']);
  expect(fetched.warnings).toEqual([expect.stringContaining('.netrc'), expect.stringContaining('extraHeader')]);
});
