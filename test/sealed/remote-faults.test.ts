import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { afterAll, expect, test } from '@jest/globals';
import { writeFiles } from '../support/git.ts';
import { writeProgram } from '../support/programs.ts';
import { containersOf, docker, DOCKER, ENGINES, sshProfile } from '../support/remote.ts';
import { sh, useSite } from '../support/site.ts';
import { awaitFile, until } from '../support/wait.ts';

/** The network between the worker and the sshd, which a test can take away. */
const network = { isUp: true, sockets: new Set<Socket>(), connections: 0 };
const relay = createServer((near) => {
  if (!network.isUp) return void near.destroy();
  network.connections++;
  const far = connect(2222, '127.0.0.1');
  for (const socket of [near, far]) network.sockets.add(socket.on('error', () => socket.destroy()));
  near.pipe(far).pipe(near);
});
const silent = createServer((socket) => network.sockets.add(socket.on('error', () => undefined)));
await Promise.all([relay, silent].map((server) => once(server.listen(0, '127.0.0.1'), 'listening')));
const portOf = (server: typeof relay) => `Port ${(server.address() as AddressInfo).port}`;
function cutNetwork() {
  network.isUp = false;
  for (const socket of network.sockets) socket.destroy();
}
afterAll(() => {
  cutNetwork();
  relay.close();
  silent.close();
});

const site = useSite({
  timing: { provision: '15s', hostLost: '8s' },
  config() {
    const otherKey = site.path('known_hosts');
    writeFileSync(otherKey, `[127.0.0.1]:2222 ${readFileSync(`${ENGINES}/user.pub`, 'utf8')}`);
    const [oldNode, oldGit] = [site.path(), site.path()];
    writeProgram(oldGit, 'git', 'echo git version 2.30.2');
    writeProgram(
      oldNode,
      'node',
      `exec ${process.execPath} -e "Object.defineProperty(process.versions, 'node', { value: '18.0.0' }); $2" "$3"`,
    );
    const ssh = sshProfile(site);
    return {
      executors: {
        box: DOCKER,
        small: { ...DOCKER, memory: '200m' },
        noImage: { ...DOCKER, image: 'localhost:1/absent' },
        bare: { ...DOCKER, image: 'bare' },
        oldNode: { ...ssh, path: [oldNode] },
        oldGit: { ...ssh, path: [oldGit, ...(ssh.path ?? [])] },
        closed: sshProfile(site, 'Port 1'),
        silent: sshProfile(site, portOf(silent)),
        changed: sshProfile(site, `UserKnownHostsFile ${otherKey}`, 'StrictHostKeyChecking no'),
        unknown: sshProfile(site, 'UserKnownHostsFile /dev/null'),
        lax: sshProfile(site, 'UserKnownHostsFile /dev/null', 'StrictHostKeyChecking no'),
        mounted: { ...DOCKER, image: 'tagged', root: '/data', mounts: [`${site.root}/volume:/data`] },
        jumped: sshProfile(site, 'Host box', 'ProxyJump gate'),
        far: sshProfile(site, portOf(relay), 'HostKeyAlias [127.0.0.1]:2222'),
      },
    };
  },
});
const on = (executor: string) => ({ repo: site.remote().path, executor });

test('an executor that cannot be used names the cause, and leaves nothing behind', async () => {
  const causes = {
    noImage: /localhost:1/,
    bare: /no git and node/,
    oldNode: /20 or later/,
    oldGit: /2\.30\.2/,
    closed: /Connection refused/,
    silent: /not ready within 15s/,
    changed: /Host key for .* has changed/,
    unknown: /Host key verification failed/,
  };
  const results = await Promise.all(Object.keys(causes).map((executor) => site.run(on(executor))));
  expect(results.map(({ failure, warnings }) => ({ ...failure, warnings }))).toMatchObject(
    Object.values(causes).map((cause) => ({
      code: 'PROVISION_FAILED',
      message: expect.stringMatching(cause),
      warnings: [],
    })),
  );
  expect(await containersOf(site)).toEqual([]);
  expect((await site.run(on('boks'))).failure).toMatchObject({
    code: 'INVALID_REQUEST',
    hint: expect.stringContaining('local, worktree, sandbox, box, small'),
  });
});

test('a launch that fails before its agent leaves no container', async () => {
  const results = await Promise.all([
    site.run({ ...on('box'), pr: 99 }),
    site.run({ ...on('box'), agent: { name: 'claude', prompt: 'Go' } }),
  ]);
  expect([results.map(({ failure }) => failure?.code), await containersOf(site)]).toEqual([
    ['REF_NOT_FOUND', 'AGENT_START_FAILED'],
    [],
  ]);
});

test('a process that is killed for memory is reported as that, with its work, and a later failure is not', async () => {
  const launch = await site.start({
    ...on('small'),
    agent: sh('touch work; node -e "for (a = []; ; ) a.push(Buffer.alloc(1e7, 1))"'),
  });
  expect(await launch.result()).toMatchObject({ failure: { code: 'OUT_OF_MEMORY' }, snapshot: { fileCount: 1 } });
  expect((await (await launch.resume({ agent: sh('exit 1') })).result()).failure?.code).toBe('AGENT_FAILED');
});

test('a container that is killed gives up its work, and one that is deleted says what was lost', async () => {
  const agent = sh('touch work; echo done; sleep 600');
  const results = ['kill', 'rm --force'].map(async (how) => {
    const launch = await site.slipway.launch({ ...on('box'), agent });
    await until(() => site.log(launch.id));
    docker(...how.split(' '), ...(await containersOf(site, launch.id)));
    return launch.result();
  });
  expect(await Promise.all(results)).toMatchObject([
    { failure: { code: 'PROCESS_LOST' }, snapshot: { fileCount: 1 } },
    { failure: { code: 'PROCESS_LOST', message: expect.stringContaining('was deleted') } },
  ]);
});

test("ssh goes through the user's jump host", async () => {
  const forwards = () => readFileSync(`${ENGINES}/sshd.log`, 'utf8').match(/Accepted publickey/g)?.length ?? 0;
  const before = forwards();
  expect([(await site.run(on('jumped'))).failure, forwards() - before >= 2]).toEqual([undefined, true]);
});

test('launches share one ssh connection; an outage is waited out, and after a long one the work is fetched when it ends', async () => {
  const release = site.path();
  const launch = (script: string) => site.slipway.launch({ ...on('far'), agent: sh(script) });
  const [first, second, third] = await Promise.all(
    [awaitFile(release), 'touch work; sleep 600', 'sleep 600'].map(launch),
  );
  expect(network.connections).toBe(1);

  cutNetwork();
  writeFileSync(release, '');
  await once(relay, 'connection');
  network.isUp = true;
  expect((await first.result()).state).toBe('completed');

  cutNetwork();
  expect((await third.stop()).warnings).toEqual([expect.stringContaining('The stop is recorded')]);
  expect((await third.result()).warnings).toEqual([expect.stringContaining('clean-up did not finish')]);
  expect((await second.result()).failure?.code).toBe('EXECUTOR_LOST');
  network.isUp = true;
  await until(() => JSON.parse(readFileSync(site.home.record(second.id), 'utf8')).snapshot);
  expect(await second.diff({ stat: true })).toContain('work');
});

test('a host key is checked also where the settings would forget it', async () => {
  expect((await site.run(on('lax'))).state).toBe('completed');
  expect(readFileSync(site.home.knownHosts, 'utf8')).toContain(
    readFileSync(`${ENGINES}/host.pub`, 'utf8').split(' ')[1],
  );
});

test("a folder that is in a launch's way on a shared machine stays as it is", async () => {
  const { workspace = '', id } = await site.run(on('lax'));
  const taken = workspace.replace(id, `${id}-2`);
  writeFiles(taken, { precious: '' });
  const { failure } = await site.run({ ...on('lax'), id: `${id}-2` });
  expect([failure?.code, existsSync(`${taken}/precious`)]).toEqual(['WORKSPACE_CONFLICT', true]);
});

test('a workspace on a mount outlives its container, a container its image, and both go with the launch', async () => {
  docker('tag', 'full', 'tagged');
  const launch = await site.slipway.launch({ ...on('mounted'), agent: sh('touch work; echo done; sleep 600') });
  await until(() => site.log(launch.id));
  docker('rm', '--force', ...(await containersOf(site, launch.id)));
  const { snapshot, workspace = '' } = await launch.result();
  docker('rmi', 'tagged');
  expect([snapshot?.fileCount, (await (await launch.resume({ agent: sh(':') })).result()).state]).toEqual([
    1,
    'completed',
  ]);
  await launch.rm({ force: true });
  expect([existsSync(workspace.replace('/data', `${site.root}/volume`)), await containersOf(site, launch.id)]).toEqual([
    false,
    [],
  ]);
});

test('doctor tries each executor, and leaves no container', async () => {
  const home = site.path('home');
  const executors = { box: DOCKER, bare: { ...DOCKER, image: 'bare' }, far: sshProfile(site) };
  writeFiles(home, { 'config.yaml': JSON.stringify({ executors }) });
  const { value } = await site.json(['doctor'], { env: { SLIPWAY_HOME: home } });
  expect(value.checks.filter(({ name }) => name === 'executor').map(({ status }) => status)).toEqual([
    'ok',
    'failed',
    'ok',
  ]);
  expect(docker('ps', '-aq', '--filter=name=doctor')).toBe('');
});
