import { cpSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { execa } from 'execa';
import { git, writeFiles } from '../support/git.ts';
import { slowTest } from '../support/executors.ts';
import { ROOT, useSandbox } from '../support/sandbox.ts';

const SLOW = 600_000;
afterAll(() => sandbox.cli(['down']));
const sandbox = useSandbox();
const source = sandbox.path('slipway');

// npm needs the machine's own settings. Nothing else of this test run may show through.
const machine = Object.entries(process.env).filter(([name]) => !/^(?:npm_|TEMPORAL_|SLIPWAY_|NODE_OPTIONS)/.test(name));
const PATH = process.env.PATH?.split(':')
  .filter((folder) => !folder.includes('node_modules'))
  .join(':');
// The installs need the same packages, and no report on them.
const quick = { npm_config_prefer_offline: 'true', npm_config_audit: 'false', npm_config_fund: 'false' };
const env = { ...Object.fromEntries(machine), ...quick, ...sandbox.env, HOME: process.env.HOME, PATH };
const run = (cwd: string, program: string, ...args: string[]) => execa(program, args, { cwd, env, extendEnv: false });

let tarball = '';
beforeAll(async () => {
  const files = git(ROOT, 'ls-files', '--cached', '--others', '--exclude-standard').split('\n');
  for (const file of files.filter((name) => existsSync(join(ROOT, name)))) cpSync(join(ROOT, file), join(source, file));
  for (const args of [['init'], ['add', '.'], ['commit', '--message', 'The working tree']]) git(source, ...args);
  // The tests run on a build, so it need not be made again.
  const flags = ['--silent', '--ignore-scripts', `--pack-destination=${sandbox.root}`];
  tarball = join(sandbox.root, (await run(ROOT, 'npm', 'pack', ...flags)).stdout.split('\n').at(-1) ?? '');
});

async function expectDemo(cwd: string, ...command: [string, ...string[]]): Promise<void> {
  const { stdout, stderr } = await run(cwd, ...command);
  expect([stdout, stderr]).toEqual([
    expect.stringContaining('+Hello, world'),
    expect.stringMatching(/turn 1 did not pass[^]*turn 2 passed[^]*greeter-\w+ completed/),
  ]);
  expect(stderr).not.toContain('EBADENGINE');
  await sandbox.cli(['down']);
}

test('the demo starts the stack and launches', () => expectDemo(ROOT, 'npx', '--no', 'tsx', 'examples/demo.ts'), SLOW);

test("each locked dependency supports this Node, so the demo's install prints no engine warning", async () => {
  const { exitCode } = await run(source, 'npm', 'ci', '--dry-run', '--engine-strict', '--ignore-scripts', '--offline');
  expect(exitCode).toBe(0);
});

// `npm test` installs and builds with the same script, and CI runs that in a fresh clone.
slowTest(
  "in a fresh clone, the README's command installs, builds and runs the demo",
  () => expectDemo(source, 'npm', 'run', 'demo'),
  SLOW,
);

slowTest(
  "the command works when it is installed from npm pack's file",
  async () => {
    const [prefix, remote] = [sandbox.path(), sandbox.remote()];
    await run(sandbox.root, 'npm', 'install', '--global', '--prefix', prefix, tarball);
    const slipway = (...args: string[]) => run(sandbox.root, join(prefix, 'bin/slipway'), ...args);
    expect((await slipway('run', '--repo', remote.path, '--pr', '7', '--', 'git', 'rev-parse', 'HEAD')).stdout).toBe(
      remote.pr,
    );
    await slipway('down');
  },
  SLOW,
);

const { dependencies, peerDependencies } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
const [OLDEST, NEWEST] = [peerDependencies['@temporalio/workflow'].slice(1), dependencies['@temporalio/worker']];

test(
  `the SDK, its types and every export work when it is installed from npm pack's file, beside Temporal's SDK ${NEWEST}`,
  async () => expectOrchestrator(await expectSdk(tarball, temporalAt(NEWEST))),
  SLOW,
);

test(
  `slipway/workflows uses the orchestrator's own copy of Temporal's SDK ${OLDEST}`,
  async () => {
    const project = sandbox.path();
    writeFiles(project, { 'package.json': '{ "type": "module" }' });
    await run(project, 'npm', 'install', tarball, ...temporalAt(OLDEST));
    await expectOrchestrator(project);
  },
  SLOW,
);

function temporalAt(version: string): string[] {
  return ['client', 'worker', 'workflow'].map((name) => `@temporalio/${name}@${version}`);
}

/** With a second copy of the SDK, a cancellation scope would not reach the launch, and no failure would be recognised. */
async function expectOrchestrator(project: string): Promise<void> {
  const program = `
    import { Client, Connection } from '@temporalio/client';
    import { NativeConnection, Worker } from '@temporalio/worker';
    import { startScriptedWorker } from 'slipway/testing';

    const [address, taskQueue] = ['${process.env.TEST_TEMPORAL_ADDRESS}', crypto.randomUUID()];
    const options = { taskQueue: taskQueue + '-slipway' };
    const awaitAgent = ({ run }) => (run === 1 ? new Promise(() => undefined) : Promise.reject(new Error('Failed.')));
    const slipway = await startScriptedWorker({ address, ...options, steps: { awaitAgent } });
    const connection = await NativeConnection.connect({ address });
    const worker = await Worker.create({ connection, taskQueue, workflowsPath: process.cwd() + '/workflows.ts' });
    const client = new Client({ connection: await Connection.connect({ address }) });
    const execute = (type, ...args) => client.workflow.execute(type, { taskQueue, workflowId: crypto.randomUUID(), args: [...args, options] });
    const request = { id: taskQueue, repo: '/app', agent: { command: ['true'] } };
    await worker.runUntil(async () => {
      console.log('>', await execute('withTimeout', request), (await execute('call', 'launchStatus', request.id)).state);
      console.log('>', (await execute('resumeAndCatch', request.id, {})).failure.code);
    });
    await Promise.all([slipway.shutdown(), connection.close()]);`;
  writeFiles(project, {
    'orchestrator.js': program,
    'workflows.ts': readFileSync(join(ROOT, 'test/support/orchestrator-workflows.ts'), 'utf8'),
  });
  const { stdout } = await run(project, 'node', 'orchestrator.js');
  expect(stdout.match(/^> .*/gm)).toEqual(['> timed out stopped', '> AGENT_FAILED']);
}

slowTest(
  'they also work when it is installed from a git URL',
  async () => void (await expectSdk(`git+file://${source}`)),
  SLOW,
);

async function expectSdk(spec: string, others: string[] = []): Promise<string> {
  const [project, remote] = [sandbox.path(), sandbox.remote()];
  const program = `
    import { connect, type Result } from 'slipway';
    import { assertReplays } from 'slipway/testing';
    import { startWorker } from 'slipway/worker';
    import { startLaunch } from 'slipway/workflows';
    import { slug } from 'slipway/worktrees';
    import { createRequire } from 'node:module';

    const slipway = await connect();
    const launch = await slipway.launch({ repo: '${remote.path}', pr: 7, agent: { command: ['true'] } });
    const result: Result = await launch.result();
    await slipway.close();
    const { required } = createRequire(import.meta.url)('slipway/schemas/request.json');
    console.log(result.head, required.join(), [assertReplays, startWorker, startLaunch, slug].map((it) => typeof it).join());

    // @ts-expect-error The types are real: a request needs an agent.
    export const bad = () => slipway.launch({ repo: '' });`;
  writeFiles(project, { 'package.json': '{ "type": "module" }', 'main.ts': program });
  await run(project, 'npm', 'install', spec, ...others);
  await run(
    project,
    join(ROOT, 'node_modules/.bin/tsc'),
    '--strict',
    '--skipLibCheck',
    '--module',
    'nodenext',
    '--types',
    'node',
    'main.ts',
  );
  expect((await run(project, 'node', 'main.js')).stdout).toBe(`${remote.pr} agent function,function,function,function`);
  expect((await run(project, 'npx', '--no', 'slipway', 'down')).stdout).toContain('Stopped');
  return project;
}
