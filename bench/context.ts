import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { execa } from 'execa';
import { repoName } from '../contract/repo.ts';
import { connect, type LaunchRequest } from '../dist/client/index.js';
import type { WorkerConfig } from '../dist/worker/index.js';
import { startForge } from '../test/support/forge.ts';
import { writeFiles } from '../test/support/git.ts';
import { startGithub } from '../test/support/github.ts';
import { startModel } from '../test/support/model.ts';
import { memoryOf } from './measure.ts';
import { generateRepository, type BenchRepository } from './repository.ts';

/** An agent command that prints the time at which it started, in milliseconds. */
export const PRINT_TIME = ['date', '+%s%3N'];

export type BenchContext = Awaited<ReturnType<typeof createContext>>;

/** Starts the embedded stack as a user would, in a temporary folder, and a forge on loopback. */
export async function createContext(real?: { repo: string; pr: number }, settings: WorkerConfig = {}) {
  const root = mkdtempSync(join(tmpdir(), 'slipway-bench-'));
  const github = await startGithub(join(root, 'github'));
  const scripted = { command: ['sh', '-c', 'eval "$SCRIPT"'], format: 'claude', acp: [], interactive: [] };
  const withKey = { command: scripted.command, keys: ['ANTHROPIC_API_KEY'], variables: ['ANTHROPIC_BASE_URL'] };
  const config = { credentials: [{ host: github.host, app: github.app }], agents: { scripted, withKey }, ...settings };
  const model = await startModel();
  const modelEnv = { ANTHROPIC_API_KEY: 'the-model-key', ANTHROPIC_BASE_URL: model.url };
  writeFiles(root, { 'home/config.yaml': JSON.stringify(config) });
  // NODE_EXTRA_CA_CERTS is not needed here, and would triple Node's start-up time.
  const unset = { TEMPORAL_ADDRESS: '', TEMPORAL_PROFILE: '', NODE_EXTRA_CA_CERTS: undefined };
  const env = { ...process.env, ...unset, ...modelEnv, SLIPWAY_HOME: join(root, 'home') };
  const cli = (...args: string[]) =>
    execa(process.execPath, [join(import.meta.dirname, '../dist/cli/main.js'), ...args], { env });
  const [slipway, forge] = [await connect({ env }), await startForge(root)];
  const workerPid = (): number => JSON.parse(readFileSync(join(root, 'home/worker.json'), 'utf8')).process.pid;
  const runnerPid = async () => Number((await execa`pgrep -P ${workerPid()} -f runner-process`).stdout);
  return {
    root,
    cli,
    slipway,
    forge,
    github,
    workerPid,
    runnerPid,
    /** The proportional set size of the worker and its command runner together, in MB. Linux only. */
    workerMemory: async () => memoryOf(workerPid()) + memoryOf(await runnerPid()),
    /** The repository given with --repo, or else `count` generated ones, each ten times the size of the one before. */
    async repositories(count = 2): Promise<BenchRepository[]> {
      const locate = (name: string) => ({
        path: join(root, `bench/${name}.git`),
        url: `${forge.url}/bench/${name}.git`,
      });
      if (real) {
        await execa`git clone --quiet --mirror --no-local ${real.repo} ${locate('real').path}`;
        return [{ ...locate('real'), name: `${repoName(real.repo)}, pull request ${real.pr}`, pr: real.pr }];
      }
      return [1000, 10_000].slice(0, count).map((files) => {
        generateRepository(locate(String(files)).path, files, files * 1.5);
        const name = `${files.toLocaleString('en')} files, ${(files * 1.5).toLocaleString('en')} commits`;
        return { ...locate(String(files)), name, pr: 1 };
      });
    },
    /** Runs a launch to its end, and returns the milliseconds from the SDK's `launch` call until the agent started. */
    async timeToAgent(request: Omit<LaunchRequest, 'agent'>, printTime = PRINT_TIME): Promise<number> {
      const start = Date.now();
      const launch = await slipway.launch({ ...request, keep: 'never', agent: { command: printTime } });
      const { failure } = await launch.result();
      if (failure) throw new Error(`The launch failed: ${JSON.stringify(failure)}`);
      // A script's output comes before the agent's.
      return Number((await text(launch.logs())).trim().split('\n').at(-1)) - start;
    },
    async close() {
      await slipway.close();
      forge.close();
      github.close();
      model.close();
      await cli('down');
      rmSync(root, { recursive: true, force: true });
    },
  };
}
