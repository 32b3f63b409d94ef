// npm run histories: runs real launches, and saves the histories and records that the tests of later versions read.
import { acpAgent } from '../support/programs.ts';
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from '@jest/globals';
import { historyToJSON } from '@temporalio/common/proto-utils';
import { groupId } from '../../activities/pick-host.ts';
import { hostWorkflowId } from '../../contract/host-status.ts';
import { homeAt } from '../../system/home.ts';
import { git, sampleRemote, writeFiles } from '../support/git.ts';
import { sh, useSite, type Draft } from '../support/site.ts';
import { storedCheckpointWith } from '../support/storage.ts';
import { awaitFile, pidIn, until } from '../support/wait.ts';

const site = useSite({ timing: { heartbeat: '2s', hostLost: '8s' }, config: () => ({ maxLaunches: 2 }) });

/** Takes this machine's name and paths out, also from the payloads. */
function anonymous(json: string): unknown {
  const clean = (text: string) =>
    text
      .replaceAll(site.root, '/srv')
      .replace(/(?<=["`…])[^"`…]*slipway-\w{6}\//g, '/srv/')
      .replaceAll(site.taskQueue, 'slipway')
      .replace(new RegExp(`\\b${hostname()}\\b`, 'g'), 'host');
  return JSON.parse(json, (key, value: unknown) => {
    if (key === 'stackTrace') return undefined;
    if (typeof value !== 'string') return value;
    return key === 'data' ? Buffer.from(clean(Buffer.from(value, 'base64').toString())).toString('base64') : clean(value);
  });
}

async function save(name: string, id: string): Promise<void> {
  const { events } = anonymous(historyToJSON(await site.client.workflow.getHandle(id).fetchHistory())) as { events: unknown[] };
  const lines = events.map((event) => JSON.stringify(event));
  keep(`${name}.json`, `{"events":[\n${lines.join(',\n')}\n]}\n`);
}

function saveRecord(name: string, id: string): void {
  keep(`../records/${name}.json`, `${JSON.stringify(anonymous(readFileSync(site.home.record(id), 'utf8')))}\n`);
}

/** What a release has stored is never made anew. */
function keep(name: string, text: string): void {
  const path = join(import.meta.dirname, name);
  if (!existsSync(path)) writeFileSync(path, text);
}

const onPr = (id: string): Draft => ({ id, repo: site.remote().path, pr: 7 });

test.each<[string, Partial<Draft>]>([
  ['pickHost', { executor: 'nowhere' }],
  ['provision', {}],
  ['clone', { base: 'missing' }],
  ['fetchRef', { pr: 8 }],
  ['verifyHead', { setup: 'git switch --quiet --detach' }],
  ['preparePublish', { publish: { status: 'slipway' } }],
  ['fetchCompanions', { pr: undefined, companions: { library: { repo: '/missing' } } }],
  ['runSetup', { setup: 'false' }],
  ['startAgent', { agent: { command: ['no-such-program'] } }],
  ['awaitAgent', { agent: { command: ['false'] } }],
  ['runCheck', { check: { script: 'false', attempts: 2 } }],
  ['publish', { pr: undefined, protect: ['work'], agent: sh('touch work'), publish: { branch: true } }],
  ['snapshot', { keep: 'never', cleanup: 'false' }],
])('a launch that fails in %s', async (step, more) => {
  const id = `failed-${step}`;
  if (step === 'provision') writeFiles(site.home.workspace(id), { taken: '' });
  expect((await site.run({ ...onPr(id), ...more })).failure?.step).toBe(step);
  await save(id, id);
});

test('a success, the same launch started again, and its resume', async () => {
  const request = { ...onPr('completed'), setup: 'true', agent: sh('echo work >work.txt') };
  expect((await (await site.slipway.launch(request)).result()).state).toBe('completed');
  await save('completed', 'completed');
  await site.client.workflow.execute('launch', { taskQueue: site.taskQueue, workflowId: 'completed', args: [request] });
  await save('duplicate', 'completed');
  expect((await (await site.slipway.get('completed').resume()).result()).run).toBe(2);
  await save('resumed', 'completed');
  saveRecord('resumed', 'completed');
});

test('an apply, a refused removal, and a gc with its removal', async () => {
  const [draft, into] = [onPr('taken'), site.path()];
  git('/', 'clone', draft.repo, into);
  await site.run({ ...draft, agent: sh('touch work') });
  const execute = (type: string, workflowId: string, ...args: unknown[]) => site.client.workflow.execute(type, { taskQueue: site.taskQueue, workflowId, args });
  await expect(execute('remove', 'taken')).rejects.toMatchObject({ cause: { type: 'UNSAVED_WORK' } });
  await save('remove-refused', 'taken');
  await execute('apply', 'apply', 'taken', { into });
  await expect(execute('push', 'push', 'taken', {})).rejects.toMatchObject({ cause: { type: 'PUSH_REFUSED' } });
  await save('push-refused', 'push');
  expect((await execute('gc', 'gc', { olderThan: '0s', snapshots: true })).removed).toContain('taken');
  for (const [name, id] of Object.entries({ apply: 'apply', gc: 'gc', removed: 'taken' })) await save(name, id);
});

test('a new snapshot', async () => {
  await site.run({ ...onPr('snapshotted'), protect: ['ci'], setup: 'touch lock', agent: sh('touch work') });
  writeFiles(site.home.workspace('snapshotted'), { ci: '' });
  const taken = await site.client.workflow.execute('snapshot', { taskQueue: site.taskQueue, workflowId: 'snapshot', args: ['snapshotted'] });
  expect(taken.snapshot.files).toHaveLength(3);
  await save('snapshot', 'snapshot');
  saveRecord('snapshotted', 'snapshotted');
});

test('two turns and a push, a sync that works and one that fails, and publishing again', async () => {
  const [remote, id] = [site.remote(), 'published'];
  const launch = await site.start({
    ...{ id, repo: remote.path, companions: { library: { repo: remote.path } }, agent: sh('printf x >>work') },
    ...{ check: { script: 'grep xx work', attempts: 2 }, publish: { branch: true } },
  });
  expect((await launch.result()).check?.attempts).toBe(2);
  await save(id, id);
  await site.client.workflow.execute('publish', { taskQueue: site.taskQueue, workflowId: 'publish', args: [id] });
  await save('publish', 'publish');

  const tip = remote.commit(`refs/heads/slipway/${id}`, { theirs: '' }, remote.git('rev-parse', `slipway/${id}`));
  expect(await (await launch.startResume({ sync: true })).result()).toMatchObject({ state: 'completed', head: tip });
  await save('synced', id);
  saveRecord('synced', id);
  expect((await (await launch.startResume({ sync: true, expectSha: remote.root })).result()).failure?.step).toBe('syncWork');
  await save('failed-syncWork', id);
});

test('an interruption, an approval, a denial and a queued message, and the two reports', async () => {
  const agent = { ...acpAgent('execute'), permissions: 'ask', prompt: 'Go' } as const;
  const launch = await site.start({ id: 'steered', repo: site.remote().path, agent });
  const seen = new Set<string>();
  for await (const { result } of launch.watch()) {
    if (!result.question || seen.has(result.question.id)) continue;
    if (seen.add(result.question.id).size === 1) await launch.send('Instead', { now: true });
    else if (seen.size === 2) await launch.send('Next').then(() => launch.approve(result.question.id));
    else await launch.deny(result.question.id);
  }
  expect([seen.size, (await launch.result()).state]).toEqual([3, 'completed']);
  await save('steered', 'steered');
  saveRecord('steered', 'steered');
  for (const type of ['usage', 'du']) {
    await site.client.workflow.execute(type, { taskQueue: site.taskQueue, workflowId: type, args: [] });
    await save(type, type);
  }
});

test('a stop', async () => {
  const launch = await site.start({ ...onPr('stopped'), agent: sh('exec sleep 600') });
  await launch.started();
  expect((await launch.stop()).state).toBe('stopped');
  await save('stopped', 'stopped');
});

test('an apply that is stopped, and a cleanup script that is interrupted', async () => {
  const [draft, into, pid, cleanupPid] = [onPr('stuck'), site.path(), site.path(), site.path()];
  const hang = (file: string) => `echo $$ >'${file}'; exec sleep 600`;
  git('/', 'clone', draft.repo, into);
  await site.run({ ...draft, agent: sh('touch work') });
  const { taskQueue } = site;
  const apply = await site.client.workflow.start('apply', { taskQueue, workflowId: 'apply-stopped', args: ['stuck', { into, verify: hang(pid) }] });
  await pidIn(pid);
  await apply.cancel();
  await expect(apply.result()).rejects.toThrow('cancelled');
  await save('apply-stopped', 'apply-stopped');

  const launch = await site.slipway.get('stuck').resume({ keep: 'never', cleanup: hang(cleanupPid) });
  await pidIn(cleanupPid);
  await site.client.workflow.execute('interrupt', { taskQueue, workflowId: 'interrupt', args: ['stuck'] });
  expect((await launch.result()).failure?.code).toBe('STOPPED');
  await save('interrupt', 'interrupt');
});

test('a group, with a launch that is superseded and one that goes on; and spares', async () => {
  const draft = { ...onPr('superseded'), group: 'review', agent: sh('exec sleep 600') };
  const older = await site.start(draft);
  await older.started();
  await site.run({ ...draft, id: 'leader', agent: sh('true') });
  expect((await older.result()).supersededBy).toBe('leader');
  await site.client.workflow.execute('warm', { taskQueue: site.taskQueue, workflowId: 'warm', args: [{ repo: draft.repo, warm: { script: 'true' } }] });
  for (const id of ['superseded', 'leader', 'warm']) await save(id, id);
  saveRecord('superseded', 'superseded');
  saveRecord('spare', readdirSync(site.home.spares)[0] ?? '');
  await save('group', groupId(site.taskQueue, 'review'));
});

test("a group whose launches expect different commits, and an orchestrator's calls", async () => {
  const remote = site.remote();
  const draft = { repo: remote.path, pr: 7, group: 'pushes', agent: sh('exec sleep 600') };
  const older = await site.slipway.launch({ ...draft, id: 'old-commit', expectSha: remote.pr });
  const pushed = remote.commit('refs/pull/7/head', { more: '' }, remote.pr);
  await site.slipway.launch({ ...draft, id: 'new-commit', expectSha: pushed });
  expect((await older.result()).supersededBy).toBe('new-commit');
  await save('group-by-ref', groupId(site.taskQueue, 'pushes'));
  for (const [type, ...args] of [['send', { text: 'Later' }], ['answer', 'unknown', true], ['stop'], ['wait'], ['rerunRequest']] as const) {
    const outcome = site.client.workflow.execute(type, { taskQueue: site.taskQueue, workflowId: type, args: ['new-commit', ...args] });
    await (type === 'answer' ? expect(outcome).rejects.toThrow() : outcome);
    await save(type, type);
  }
});

test('a launch that waits for room, and one that is stopped as it waits', async () => {
  const running = await site.start({ ...onPr('in-the-way'), agent: sh('exec sleep 600') });
  const other = await site.start({ ...onPr('in-the-way-too'), agent: sh('exec sleep 600') });
  await Promise.all([running.started(), other.started()]);
  const line = [await site.start(onPr('waited')), await site.start(onPr('stopped-waiting'))];
  for (const launch of line) await until(async () => (await launch.status()).waiting);
  for (const launch of [line[1], running, other]) await launch?.stop();
  expect((await line[0]?.result())?.state).toBe('completed');
  for (const { id } of line) await save(id, id);
});

test("a worker's restart and its crash, and a host that is lost", async () => {
  const release = site.path();
  const isWaiting = async (id: string) => (await site.client.workflow.getHandle(id).describe()).raw.pendingActivities?.some(
    (activity) => activity.activityType?.name === 'awaitAgent' && activity.lastStartedTime,
  );
  const launch = await site.start({ ...onPr('restarted'), agent: sh(awaitFile(release)) });
  for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
    await until(() => isWaiting(launch.id));
    await site.killWorker(signal);
    await site.startWorker();
  }
  writeFileSync(release, '');
  expect((await launch.result()).state).toBe('completed');
  await save('restarted', 'restarted');
  await save('restarted-slow-heartbeats', 'restarted');

  const lost = await site.start({ ...onPr('host-lost'), agent: sh('exec sleep 600') });
  await lost.started();
  await site.killWorker();
  await site.startWorker({ env: { SLIPWAY_HOME: site.path() } });
  expect((await lost.result()).failure?.code).toBe('HOST_LOST');
  await save('host-lost', 'host-lost');
  await save('host-lost-slow-heartbeats', 'host-lost');
});

test('hosts that are lost or forgotten, with a shared storage', async () => {
  const config = { storage: { url: pathToFileURL(site.path()).href }, timing: { heartbeat: '2s', hostLost: '8s', checkpoint: '300ms' } };
  const replaceHost = async () => {
    const home = homeAt(site.path());
    writeFiles(home.root, { 'config.yaml': JSON.stringify(config) });
    await site.killWorker();
    await site.startWorker({ env: { SLIPWAY_HOME: home.root } });
    return home;
  };
  let home = await replaceHost();
  for (const name of ['host-lost-stored', 'host-forgotten']) {
    const launch = await site.slipway.launch({ id: name, repo: site.remote().path, agent: sh('touch work; exec sleep 600') });
    await storedCheckpointWith(home, name, 'work');
    const { hostId = '' } = await launch.status();
    home = await replaceHost();
    if (name === 'host-forgotten') await site.slipway.forgetHost(hostId);
    expect((await launch.result()).checkpoint).toBeDefined();
    await save(name, name);
    await save('host', hostWorkflowId(site.taskQueue, hostId));
  }
  await (await site.slipway.get('host-forgotten').resume({ agent: sh('true') })).result();
  await save('resumed-elsewhere', 'host-forgotten');
});

test('a sample of the shared storage', async () => {
  const [folder, home, target] = ['/tmp/slipway-sample', homeAt('/tmp/slipway-sample/host'), join(import.meta.dirname, '../storage/format-1')];
  if (existsSync(target)) return;
  const config = { storage: { url: `file://${folder}/storage` }, timing: { checkpoint: '300ms' } };
  writeFiles(home.root, { 'config.yaml': JSON.stringify(config) });
  await site.killWorker();
  await site.startWorker({ env: { SLIPWAY_HOME: home.root } });
  const repo = sampleRemote(`${folder}/origin.git`).path;
  const launch = await site.start({ id: 'sample', repo, agent: sh('echo first | tee work') });
  await launch.result();
  await launch.resume({ agent: sh('echo second | tee more; exec sleep 600') });
  await storedCheckpointWith(home, 'sample', 'more');
  await site.killWorker();
  cpSync(`${folder}/storage`, target, { recursive: true });
  rmSync(folder, { recursive: true });
});
