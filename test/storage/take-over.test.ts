// Each test opens a new host, which has only the storage. test/sealed/hosts.test.ts has hosts that really die.
import { randomBytes } from 'node:crypto';
import { cpSync, existsSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { beforeEach, expect, test } from '@jest/globals';
import { homeAt, type Home } from '../../system/home.ts';
import { filesIn } from '../support/files.ts';
import { emptyRemote, git } from '../support/git.ts';
import { useManagedInProcessSite } from '../support/managed.ts';
import { sh } from '../support/site.ts';
import { fileOf, storedCheckpointWith } from '../support/storage.ts';
import { awaitFile, isRunning, pidIn, until } from '../support/wait.ts';

const { site, github } = useManagedInProcessSite({
  timing: { checkpoint: '200ms' },
  env: { SLIPWAY_ENCRYPTION_KEYS: randomBytes(32).toString('base64') },
  config: ({ host, app }) => ({
    credentials: [{ host, app }],
    storage: { url: pathToFileURL(folder).href },
    secrets: ['DEPLOY_TOKEN'],
  }),
});
const folder = site.path('storage');
let home: Home;

async function replaceHost(env = {}) {
  home = homeAt(site.path('host'));
  await site.restartHost({ SLIPWAY_HOME: home.root, ...env });
}
beforeEach(() => replaceHost());

const resume = async (id: string, script: string) =>
  (await site.slipway.get(id).resume({ agent: sh(script) })).result();

test('a launch is resumed on its commit even if origin has lost that, and again on a third host', async () => {
  const remote = site.remote();
  const first = await site.run({ repo: remote.path, pr: 7, agent: sh('echo the first run | tee work') });
  remote.commit('refs/pull/7/head', { 'fork.txt': 'forced\n' }, remote.root);
  remote.git('prune', '--expire=now');
  const stored = Object.keys(filesIn(folder)).map((path) => readFileSync(join(folder, path), 'latin1'));
  expect(stored.filter((text) => /the first run|git bundle|origin/.test(text))).toEqual([]);

  await replaceHost();
  const second = await resume(first.id, 'echo second | tee -a work');
  await replaceHost();
  const third = await resume(first.id, 'cat fork.txt >>work');
  expect([third.run, third.head, fileOf(third.snapshot, 'work')]).toEqual([
    3,
    remote.pr,
    'the first run\nsecond\nfrom a fork',
  ]);
  expect(new Set([first, second, third].map(({ hostId }) => hostId)).size).toBe(3);
  expect(await site.log(first.id)).toBe('the first run\nsecond\n');
  expect(git(third.snapshot?.repo, 'rev-parse', first.snapshot?.ref ?? '')).toBe(first.snapshot?.commit);
  // Each owner's objects replace those of the one before.
  const prefixes = Object.keys(filesIn(join(folder, 'launches', first.id))).map((path) => path.split('/')[1]);
  expect(new Set(prefixes)).toEqual(new Set(['owners', '3']));
});

test("a running agent's checkpoint is delivered with its commits, without setup's changes, and through the gate", async () => {
  await replaceHost({ DEPLOY_TOKEN: 'a-token-of-the-first-host' });
  const remote = site.remote();
  const agent = sh(
    'echo 1 >one; git add one; git commit -qm One; echo "$DEPLOY_TOKEN" >leak; touch last; exec sleep 600',
  );
  const { id } = await site.slipway.launch({
    repo: remote.path,
    setup: 'echo 1 >lock',
    secrets: ['DEPLOY_TOKEN'],
    agent,
  });
  await storedCheckpointWith(home, id, 'last');

  await replaceHost();
  const launch = site.slipway.get(id);
  await expect(launch.push()).rejects.toMatchObject({ code: 'UNSAFE_WORK', message: expect.stringContaining('leak') });
  const { commit, files } = await launch.push({ commits: true, agentOnly: true, allow: ['secrets'] });
  expect(files.map(({ path }) => path)).toEqual(['last', 'leak', 'one']);
  expect(remote.git('log', '--format=%s', `main..${commit}`)).toMatch(/\nOne$/);
  await expect(launch.publish()).rejects.toMatchObject({ code: 'INVALID_REQUEST' });

  await replaceHost();
  expect((await site.slipway.get(id).push({ agentOnly: true, allow: ['secrets'] })).commit).toBeUndefined();
  const next = await site.run({ from: id, agent: sh('cp one two') });
  expect(fileOf(next.snapshot, 'two')).toBe('1');
});

test('a launch that is lost in a silent setup starts over', async () => {
  const { id } = await site.start({ repo: site.remote().path, setup: 'exec sleep 600' });
  const note = join(home.launch(id), 'uploaded.json');
  await until(() => existsSync(note));
  await replaceHost();
  const { state, runs } = await (await site.slipway.get(id).resume({ setup: 'true' })).result();
  expect([state, runs?.map(({ code }) => code)]).toEqual(['completed', ['HOST_LOST', undefined]]);
});

test('a worktree is pushed from elsewhere, and not resumed', async () => {
  const [remote, repo] = [site.remote(), site.path('checkout')];
  git('/', 'clone', '--quiet', '--depth=1', pathToFileURL(remote.path).href, repo);
  const { id } = await site.run({ repo, executor: 'worktree', agent: sh('echo work >work') });
  await replaceHost();
  rmSync(repo, { recursive: true });

  const refusal = { code: 'INVALID_REQUEST', message: expect.stringContaining('cannot be resumed') };
  await expect(site.slipway.get(id).resume()).rejects.toMatchObject(refusal);
  const { commit } = await site.slipway.get(id).push();
  expect(remote.git('show', `${commit}:work`)).toBe('work');
  await expect(site.slipway.get(id).resume()).rejects.toMatchObject(refusal);
  expect(await site.slipway.get(id).rm()).toMatchObject({ removed: true, warnings: [] });
});

test('what failed to publish is published from elsewhere, also in a SHA-256 repository', async () => {
  const remote = emptyRemote(site.path('origin.git'), 'main', '--object-format=sha256');
  const main = remote.commit('refs/heads/main', { file: 'text' });
  remote.git('update-ref', 'refs/heads/out/in-the-way', main);
  const { id, failure } = await site.run({
    repo: remote.path,
    agent: sh('echo work >work'),
    publish: { branch: 'out' },
  });
  expect(failure?.code).toBe('PUBLISH_FAILED');
  remote.git('update-ref', '-d', 'refs/heads/out/in-the-way');
  await replaceHost();
  const { published } = await site.slipway.get(id).publish();
  expect(remote.git('show', `${published.commit}:work`)).toBe('work');
});

test('a review that the storage never learnt of is not posted again, and the next one is', async () => {
  const [remote, release] = [github().repository(), site.path()];
  const agent = sh(`touch work; ${awaitFile(release)}; echo '{"body":"Fine"}' >review.log`);
  const launch = await site.slipway.launch({ repo: remote.url, pr: 7, agent, publish: { review: 'review.log' } });
  await storedCheckpointWith(home, launch.id, 'work');
  renameSync(join(folder, 'slipway-storage'), join(folder, 'away'));
  writeFileSync(release, '');
  const { published, storage } = await launch.result();
  await replaceHost();
  renameSync(join(folder, 'away'), join(folder, 'slipway-storage'));

  expect([storage?.isSafe, (await resume(launch.id, 'false')).failure?.code]).toEqual([false, 'AGENT_FAILED']);
  const again = await (await site.slipway.get(launch.id).resume({ agent })).result();
  expect([again.published?.review?.url, github().state.reviews.length]).toEqual([published?.review?.url, 1]);
  await (await site.slipway.get(launch.id).resume()).result();
  expect(github().state.reviews).toHaveLength(2);
});

/** Does to the storage what a host does that takes the launch over. */
function replaceOwner(id: string): void {
  const [firstRunId = ''] = readdirSync(join(folder, 'launches', id));
  writeFileSync(join(folder, 'launches', id, firstRunId, 'owners/2'), '');
}

test('a host that is replaced in the middle of a push writes nothing', async () => {
  const [remote, verifying, release] = [site.remote(), site.path(), site.path()];
  const { id } = await site.run({ repo: remote.path, agent: sh('touch work') });
  const pushing = site.slipway.get(id).push({ verify: `touch '${verifying}'; ${awaitFile(release)}` });
  await until(() => existsSync(verifying));
  replaceOwner(id);
  writeFileSync(release, '');
  await expect(pushing).rejects.toMatchObject({ code: 'HOST_LOST', message: expect.stringContaining('taken over') });
  expect(remote.git('branch', '--list', 'slipway/*')).toBe('');
  rmSync(join(folder, 'launches', id), { recursive: true });
});

test('a host that is replaced stops its agent, sets no status, and keeps a workspace that no snapshot holds', async () => {
  const [remote, pidFile] = [github().repository(), site.path()];
  const agent = sh(`git init -q nested; touch nested/file work; echo $$ >'${pidFile}'; exec sleep 600`);
  const { id } = await site.slipway.launch({ repo: remote.url, agent, publish: { status: 'review' } });
  await storedCheckpointWith(home, id, 'work');
  replaceOwner(id);
  await until(() => site.workerLog().includes('The launch is no longer on this host'));
  const states = github().state.statuses.flatMap(({ repository, state }) => (repository === remote.name ? state : []));
  expect([isRunning(await pidIn(pidFile)), states, existsSync(home.record(id))]).toEqual([false, ['pending'], false]);
  expect(Object.keys(filesIn(home.abandoned))).toContainEqual(expect.stringMatching(/nested\/file$/));
  rmSync(join(folder, 'launches', id), { recursive: true });
});

test('a damaged object is named and never used, and rm --force still frees the id', async () => {
  const { id } = await site.run({ repo: site.remote().path, agent: sh('echo work >work') });
  await replaceHost();
  const objects = Object.keys(filesIn(join(folder, 'launches', id))).filter((path) => !/manifest|owners/.test(path));
  for (const path of objects) writeFileSync(join(folder, 'launches', id, path), 'x', { flag: 'a' });
  const damaged = { code: 'STORAGE_UNREADABLE', message: expect.stringMatching(/launches\/.* is damaged/) };
  await expect(site.slipway.get(id).push()).rejects.toMatchObject(damaged);
  await expect(site.slipway.get(id).rm()).rejects.toMatchObject(damaged);
  await site.slipway.get(id).rm({ force: true });

  const again = await site.run({ id, repo: site.remote().path, agent: sh('echo anew >work') });
  await replaceHost();
  expect([again.run, fileOf((await resume(id, 'true')).snapshot, 'work')]).toEqual([1, 'anew']);
});

test("gc removes a gone host's launches by the rules for its own", async () => {
  const repo = site.remote().path;
  const [idle, worked] = await Promise.all(
    ['true', 'touch work'].map((script) => site.run({ repo, agent: sh(script) })),
  );
  await replaceHost();
  const sorted = async (options: object) => {
    const { removed, kept } = await site.slipway.gc(options);
    return [idle, worked].map(({ id }) => removed.includes(id) || kept.find((it) => it.id === id)?.reason);
  };
  expect(await sorted({})).toEqual(['It ended less than 7d ago.', 'It ended less than 7d ago.']);
  const onlyCopy = expect.stringContaining('all that is left of its work');
  expect(await sorted({ olderThan: '0s', dryRun: true })).toEqual([true, onlyCopy]);
  expect(await sorted({ olderThan: '0s' })).toEqual([true, onlyCopy]);
  expect(await sorted({ olderThan: '0s', snapshots: true })).toEqual([undefined, true]);
  await until(() => Object.keys(filesIn(join(folder, 'launches', worked.id))).length === 0);
});

test('a launch that was stored in format 1 opens whole', async () => {
  cpSync(join(import.meta.dirname, 'format-1'), folder, { recursive: true });
  const launch = site.slipway.get('sample');
  // Any operation takes the launch over. This one then finds that it has no workspace.
  await expect(launch.snapshot()).rejects.toMatchObject({ code: 'NO_WORKSPACE' });
  expect(await site.log('sample')).toBe('first\nsecond\n');
  expect((await launch.diff()).match(/^\+\w+/gm)).toEqual(['+second', '+first']);
});
