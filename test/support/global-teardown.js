import { rm } from 'node:fs/promises';
import { stopServer } from '../../dist/cli/stack/server.js';
import { homeAt } from '../../dist/system/home.js';

export default async function tearDown() {
  const home = homeAt(process.env.TEST_TEMPORAL_HOME);
  await stopServer(home, console.error);
  await rm(home.root, { recursive: true, force: true });
}
