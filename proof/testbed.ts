import { spawn, type ChildProcess } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ensureServer, stopServer } from '../dist/cli/stack/server.js';
import { ensureTemporalCli } from '../dist/cli/stack/temporal-cli.js';
import { connect } from '../dist/client/index.js';
import type { WorkerConfig } from '../dist/worker/index.js';
import { endProcesses } from '../system/end-processes.ts';
import { homeAt } from '../system/home.ts';
import { startForge } from '../test/support/forge.ts';
import { writeFiles } from '../test/support/git.ts';
import { isRunning, until } from '../test/support/wait.ts';

export type Testbed = Awaited<ReturnType<typeof openTestbed>>;
export type TestbedHost = Awaited<ReturnType<Testbed['addHost']>>;

export interface ExperimentOptions {
  /** Run the short version, as CI does. */
  isShort: boolean;
  seed: number;
  screenshot?: string;
}

const PROJECT = join(import.meta.dirname, '..');

/**
 * Starts a Temporal server and a forge, to which any number of hosts can be added. All use loopback and a temporary
 * folder.
 */
export async function openTestbed() {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'slipway-')));
  const cache = homeAt(join(PROJECT, 'node_modules/.cache/slipway'));
  const tools = { SLIPWAY_TEMPORAL_BIN: await ensureTemporalCli(cache, process.env, console.error) };
  const serverHome = homeAt(join(root, 'server'));
  const startServer = () => ensureServer(serverHome, tools, console.error, { port: 0, uiPort: 0 });
  let server = await startServer();

  // Marks every process of this testbed. The variable starts with LC_, so even a pull request's processes inherit it.
  const markerValue = randomUUID();
  const env = {
    ...{ PATH: process.env.PATH, HOME: root, LC_LAB: markerValue, SLIPWAY_HOME: join(root, 'client') },
    ...{ TEMPORAL_ADDRESS: `127.0.0.1:${server.port}`, SLIPWAY_UI_URL: `http://127.0.0.1:${server.uiPort}` },
    SLIPWAY_GATEWAY_TOKEN: randomUUID(),
  };
  const [slipway, forge] = [await connect({ env }), await startForge(root)];

  /** Starts a worker with its own home. Like a service manager, `start` retries until the worker is up. */
  async function addHost(name: string, config: WorkerConfig = {}, extraEnv = {}) {
    const home = homeAt(join(root, name));
    writeFiles(home.root, { 'config.yaml': JSON.stringify(config) });
    let worker: ChildProcess | undefined;
    const tryToStart = async () => {
      worker = spawn(process.execPath, [join(PROJECT, 'dist/cli/main.js'), 'worker'], {
        env: { ...env, ...extraEnv, SLIPWAY_HOME: home.root },
        stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
      });
      const [message] = await Promise.race([once(worker, 'message'), once(worker, 'exit')]);
      if (worker.connected) worker.disconnect();
      return typeof message === 'object' && message !== null && !message.failure;
    };
    await until(tryToStart);
    return {
      home,
      start: () => until(tryToStart),
      async kill(signal: NodeJS.Signals = 'SIGKILL') {
        if (worker?.kill(signal)) await once(worker, 'exit');
      },
    };
  }

  return {
    ...{ root, env, slipway, forge, addHost },
    marker: `LC_LAB=${markerValue}`,
    async killServer() {
      process.kill(server.process.pid, 'SIGKILL');
      await until(() => !isRunning(server.process.pid));
    },
    async startServer() {
      server = await startServer();
    },
    async close() {
      await slipway.close();
      forge.close();
      await endProcesses({ marker: `LC_LAB=${markerValue}` }, 0);
      await stopServer(serverHome, console.error);
      rmSync(root, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}
