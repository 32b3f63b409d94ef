// Starts the Temporal server that the test files share. Each has a task queue and a worker of its own on it.
import { mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ensureServer } from '../../dist/cli/stack/server.js';
import { ensureTemporalCli } from '../../dist/cli/stack/temporal-cli.js';
import { homeAt } from '../../dist/system/home.js';
import { bundleInProcessHost } from './in-process/bundle.js';
import { NODE_FLAGS } from './node-flags.js';

export default async function setUp() {
  // Jest starts its workers with these.
  process.execArgv.push(...NODE_FLAGS);

  const cache = homeAt(join(import.meta.dirname, '../../node_modules/.cache/slipway'));
  process.env.SLIPWAY_TEMPORAL_BIN = await ensureTemporalCli(cache, process.env, console.error);

  const home = homeAt(await mkdtemp(join(tmpdir(), 'slipway-temporal-')));
  const { port } = await ensureServer(home, process.env, console.error, { port: 0, uiPort: 0 });
  process.env.TEST_TEMPORAL_HOME = home.root;
  process.env.TEST_TEMPORAL_ADDRESS = `127.0.0.1:${port}`;

  process.env.TEST_IN_PROCESS_HOST = join(home.root, 'in-process-host.mjs');
  await bundleInProcessHost(process.env.TEST_IN_PROCESS_HOST);
}
