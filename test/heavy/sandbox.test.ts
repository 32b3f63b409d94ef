// What a launch in the sandbox executor can see and do on the host, under a worker that is root and one that is not.
import { chmodSync, existsSync, mkdirSync, readdirSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { CALL_MODEL, MODEL_KEY, ORDINARY_UID, processesOf, scripted } from '../support/contained.ts';
import { startOrdinaryWorker, statusOf, useCountedModel } from '../support/contained.ts';
import { startForge, type Forge } from '../support/forge.ts';
import { writeFiles } from '../support/git.ts';
import { useServer } from '../support/http.ts';
import { onlyPrograms, writeProgram } from '../support/programs.ts';
import { useSandbox } from '../support/sandbox.ts';
import { sh, useInProcessSite, useSite } from '../support/site.ts';
import { until } from '../support/wait.ts';

const { model, env, agents } = await useCountedModel();
const hostServer = await useServer();
const origins = useSandbox();
let forge: Forge;
beforeAll(async () => {
  forge = await startForge(origins.remotes);
});
afterAll(() => forge.close());
const pullRequest = () => ({ repo: `${forge.url}/${basename(origins.remote().path)}`, pr: 7 });

describe.each([
  ['root', 65534],
  ['an ordinary user', ORDINARY_UID],
])('under a worker that is %s', (worker, uid) => {
  const site = useSite({
    hasWorker: false,
    env: { ...env, WORKER_VARIABLE: 'canary-variable' },
    config: () => ({
      agents,
      untrusted: 'sandbox',
      executors: {
        wide: { type: 'sandbox', read: [site.root], limits: { processes: 100, openFiles: 200, fileSize: '1MB' } },
        other: { type: 'sandbox', user: '4242' },
      },
    }),
  });
  beforeAll(async () => {
    writeFiles(site.root, { 'user/.ssh/id': 'canary', 'the home/canary': 'canary', 'tools/tool': 'a tool' });
    // The guard must be the sandbox's view, and not the modes of these folders.
    for (const folder of [site.root, site.home.root]) chmodSync(folder, 0o755);
    await (worker === 'root' ? site.startWorker() : startOrdinaryWorker(site));
  });
  const linesOfRun = async (draft: object) => {
    const { id, failure } = await site.run({ ...pullRequest(), ...draft });
    expect(failure).toBeUndefined();
    return (await site.log(id)).trim().split('\n');
  };

  test('every script and command of a pull request sees its own files, and none of the host or of another launch', async () => {
    const other = await site.slipway.launch({
      ...pullRequest(),
      agent: sh('touch /tmp/other ~/other; exec sleep 4321'),
    });
    const { workspace: otherWorkspace = '' } = await other.status();
    const hidden = [`${site.env.HOME}/.ssh/id`, site.home.config, site.home.gatewayToken, otherWorkspace, '/tmp/other'];
    const probe = (name: string) =>
      [
        `for path in ${[...hidden, '/etc/shadow', '/root', '/sys'].map((path) => `'${path}'`).join(' ')}; do`,
        '[ ! -e "$path" ] || echo "saw $path"; done',
        `cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | grep -a -c -e '[c]anary-variable' -e '[s]k-the-real' -e '432[1]' | sed 's/^/${name} /'`,
      ].join('\n');
    const prepare = `git clone -q {{repository.clone_url}} .\n${probe('prepare')}`;
    const scripts = { prepare, warm: { script: probe('warm') }, setup: probe('setup'), cleanup: probe('cleanup') };
    const launch = await site.start({ ...pullRequest(), ...scripts, ...scripted(`${probe('agent')}; ${CALL_MODEL}`) });
    expect(await launch.result()).toMatchObject({ state: 'completed', executor: 'sandbox', spend: { tokens: 107 } });
    expect((await launch.exec(['sh', '-c', probe('exec')])).stdout).toBe('exec 0\n');
    await (await launch.resume({ agent: sh('true'), setup: 'true', keep: 'never' })).result();
    expect(await site.log(launch.id)).toBe('prepare 0\nwarm 0\nsetup 0\nagent 0\n200\ncleanup 0\n');
    expect(model.received.at(-1)?.headers['x-api-key']).toBe(MODEL_KEY);
    await other.stop();
  });

  test("a launch is an ordinary user, can write only its own folders, and cannot reach the host's loopback", async () => {
    const script = [
      'id -u; grep -E "^(CapEff|NoNewPrivs)" /proc/self/status | cut -f2',
      'for folder in . ~ /tmp /dev/shm / /usr /etc /dev /run/slipway; do ! touch "$folder/made" 2>/dev/null || printf "+"; done; echo',
      '[ -w /proc/sys/kernel/core_pattern ] || echo no settings',
      "unshare -Urm sh -c 'umount -l /proc || mount -o remount,bind,rw /usr || echo locked' 2>/dev/null",
      statusOf(hostServer.url, '--noproxy "*"'),
      statusOf(hostServer.url, '--noproxy ""'),
    ];
    const lines = await linesOfRun({ agent: sh(script.join('\n')) });
    expect(lines).toEqual([String(uid), '0000000000000000', '1', '++++', 'no settings', 'locked', '000', '403']);
    expect(hostServer.received).toEqual([]);
  });

  test("a profile adds paths to read and limits, and the worker's data stays hidden below those paths", async () => {
    const script = [
      `cat '${site.root}/tools/tool'; echo; touch '${site.root}/tools/new' 2>/dev/null || echo read-only`,
      `ls '${site.home.root}'; ls '${site.home.sandboxes}/files' | wc -l; ls '${site.home.sharedHistories}' | wc -l; ulimit -n`,
      '(head -c 2000000 /dev/zero >/tmp/large) 2>/dev/null || wc -c </tmp/large',
      `sh -c 'for i in $(seq 200); do sleep 600 & done' 2>/dev/null || echo too many`,
    ];
    const lines = await linesOfRun({ executor: 'wide', agent: sh(script.join('\n')) });
    expect(lines.filter((line) => !line.includes('limit exceeded'))).toEqual([
      ...['a tool', 'read-only', 'sandboxes', 'shared-history', '1', '1', '200', '1000000', 'too many'],
    ]);
  });

  test("a profile's user needs root", async () => {
    const { failure, workspace = '' } = await site.run({ ...pullRequest(), executor: 'other' });
    if (worker === 'root') expect(statSync(workspace).uid).toBe(4242);
    else expect(failure).toMatchObject({ code: 'SANDBOX_UNAVAILABLE', step: 'provision' });
  });

  test('a closed run leaves no process, not even one that hid from agentctl, and `rm` leaves no file', async () => {
    const hide = 'env -i LC_SANDBOX=$LC_SANDBOX setsid -f bash -c "exec 61<&-; exec sleep 4322" >/dev/null 2>&1';
    const launch = await site.start({ ...pullRequest(), agent: sh(`${hide}; mkdir ~/locked; chmod 0 ~/locked`) });
    await launch.result();
    const left = () => [...processesOf(site, '4322'), ...processesOf(site, 'proxy.cjs', launch.id)];
    expect(left()).toEqual([]);
    await launch.exec(['sh', '-c', hide]);
    await until(() => left().length === 0);
    await launch.rm({ force: true });
    const folders = ['files', 'state'].flatMap((name) => readdirSync(join(site.home.sandboxes, name)));
    expect(folders).not.toContain(launch.id);
  });

  test('a pull request cannot choose the host instead', async () => {
    await expect(site.run({ ...pullRequest(), executor: 'local' })).resolves.toMatchObject({
      failure: { code: 'INVALID_REQUEST', field: 'executor' },
    });
  });
});

describe('with programs outside the system folders', () => {
  const site = useInProcessSite({
    config() {
      const packages = join(site.env.HOME ?? '', 'tools/node_modules');
      writeFiles(packages, { 'library/text': 'from a dependency\n', '../private': 'canary' });
      const script = 'cd "$(dirname "$(readlink -f "$0")")"; cat ../library/text; ls ../..; touch a || true';
      site.env.PATH = `${join(writeProgram(join(packages, 'agent'), 'mine', script), '..')}:${process.env.PATH}`;
      return {
        agents: { mine: { command: 'mine' } },
        executors: { root: { type: 'sandbox', user: 'root' }, absent: { type: 'sandbox', read: ['/absent'] } },
      };
    },
  });

  test("a launch can read the agent's installation, and nothing beside it", async () => {
    const { id } = await site.run({ ...pullRequest(), executor: 'sandbox', agent: { name: 'mine', prompt: 'Go' } });
    expect(await site.log(id)).toMatch(/^from a dependency\nnode_modules\n.*(Read-only|denied).*\n$/);
  });

  test('a link that a launch leaves in /tmp is not followed when its sandbox starts again', async () => {
    const outside = site.path();
    mkdirSync(outside);
    const launch = await site.start({ ...pullRequest(), executor: 'sandbox', agent: sh(`ln -s ${outside} /tmp/link`) });
    await launch.result();
    expect((await launch.exec(['sh', '-c', 'test -L /tmp/link'])).exitCode).toBe(1);
  });

  test('`gc` removes a sandbox that no launch has, and keeps the others', async () => {
    const { workspace = '' } = await site.run({ ...pullRequest(), executor: 'sandbox' });
    writeFiles(site.home.sandboxes, { 'files/forgotten/file': '' });
    expect((await site.slipway.gc({ dryRun: false })).leftovers).toEqual([{ id: 'forgotten', executor: 'sandbox' }]);
    expect([existsSync(workspace), existsSync(join(site.home.sandboxes, 'files/forgotten'))]).toEqual([true, false]);
  });

  test.each([
    ['root', () => ({}), /is root/],
    ['absent', () => ({}), /Can't find source path/],
    ['sandbox', () => ({ PATH: onlyPrograms(site.path(), ['git']) }), /bubblewrap .* is not on/],
    [
      'sandbox',
      // bubblewrap prints this under Ubuntu's AppArmor policy.
      () => ({
        PATH: `${join(writeProgram(site.path(), 'bwrap', 'echo "bwrap: loopback: Failed RTM_NEWADDR" >&2'), '..')}:/usr/bin`,
      }),
      /RTM_NEWADDR/,
    ],
  ])('where %s cannot work, no code runs, and nothing falls back (%#)', async (executor, more, message) => {
    await site.restartHost(more());
    const [mark, asked] = [site.path(), forge.asked.length];
    const result = await site.run({ ...pullRequest(), executor, prepare: `touch ${mark}`, agent: sh(`touch ${mark}`) });
    expect(result.failure).toMatchObject({ code: 'SANDBOX_UNAVAILABLE', message: expect.stringMatching(message) });
    expect([existsSync(mark), forge.asked.length, processesOf(site, 'proxy.cjs', result.id)]).toEqual([
      false,
      asked,
      [],
    ]);
  });
});

test('`doctor` tries the sandbox, and fails for it only if the configuration relies on it', async () => {
  const check = async (PATH = process.env.PATH) =>
    (await origins.json(['doctor'], { env: { PATH } })).value.checks.find(({ name }) => name === 'sandbox');
  const bare = onlyPrograms(origins.path(), ['git']);
  expect(await check()).toMatchObject({ status: 'ok' });
  expect(await check(bare)).toMatchObject({ status: 'warning', hint: expect.stringContaining('install bubblewrap') });
  writeFiles(origins.home.root, { 'config.yaml': 'untrusted: sandbox' });
  expect(await check(bare)).toMatchObject({ status: 'failed' });
});
