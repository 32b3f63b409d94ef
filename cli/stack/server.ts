import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import { LaunchFailure } from '../../contract/failure.ts';
import { lastLines } from '../../contract/text.ts';
import { readText } from '../../system/files.ts';
import type { Environment, Home } from '../../system/home.ts';
import { withFileLock } from '../../system/lock.ts';
import { identify, isAlive } from '../../system/process-table.ts';
import { ifRunning, readServerState, writeServerState, type ServerState } from '../../system/services.ts';
import { startDaemon, stopDaemon } from './daemon.ts';
import { ensureTemporalCli } from './temporal-cli.ts';

type Ports = Pick<ServerState, 'port' | 'uiPort'>;

const START_MS = 60_000;
const RETENTION = `${90 * 24}h`;

/** Together these cut a launch's time in Temporal to a fifth. A killed server loses nothing; a power cut can. */
const TUNING = [
  ...['--dynamic-config-value', 'history.transferProcessorMaxPollRPS=2000'],
  // With one partition, launches that wait are also taken in order.
  ...['Read', 'Write'].flatMap((side) => ['--dynamic-config-value', `matching.numTaskqueue${side}Partitions=1`]),
  ...['--sqlite-pragma', 'journal_mode=wal', '--sqlite-pragma', 'synchronous=normal'],
];

/** Starts the embedded Temporal server, unless it runs. */
export function ensureServer(
  home: Home,
  env: Environment,
  notify: (notice: string) => void,
  usual: Ports = { port: 7233, uiPort: 8233 },
): Promise<ServerState> {
  return withFileLock(home.lock('server'), async () => {
    const earlier = await readServerState(home);
    if (earlier?.isReady && isAlive(earlier.process)) return earlier;
    // The command that was starting it has died. Two servers must never have the database at once.
    if (earlier) await stopDaemon(earlier.process);

    const cli = await ensureTemporalCli(home, env, notify);
    // The ports of last time come first, so that a command which is waiting finds the server again.
    const ports = {
      port: await freePort(earlier?.port, usual.port),
      uiPort: await freePort(earlier?.uiPort, usual.uiPort),
    };
    const server =
      (await start(cli, home, ports)) ?? (await start(cli, home, { port: await freePort(), uiPort: await freePort() }));
    if (server) return server;
    throw new LaunchFailure('TEMPORAL_UNAVAILABLE', `The embedded Temporal server (${cli}) did not start.`, {
      hint: `Its log is ${home.serverLog}.`,
      output: lastLines((await readText(home.serverLog)) ?? ''),
    });
  });
}

export function stopServer(home: Home): Promise<boolean> {
  return withFileLock(home.lock('server'), async () => {
    const server = ifRunning(await readServerState(home));
    if (server) await stopDaemon(server.process);
    return server !== undefined;
  });
}

/** Undefined if it does not come up, as when another process took a port in the meantime. */
async function start(cli: string, home: Home, ports: Ports): Promise<ServerState | undefined> {
  const listen = ['--ip', '127.0.0.1', '--port', String(ports.port), '--ui-port', String(ports.uiPort)];
  const flags = [...listen, '--db-filename', home.serverDatabase, ...TUNING];
  // Go then collects its garbage less often, for about 100 MB more.
  const env = { HOME: home.root, GOGC: '300' };
  const child = await startDaemon([cli, 'server', 'start-dev', ...flags], env, home.serverLog);
  const process = identify(child.pid ?? 0);
  if (!process) return undefined;
  await writeServerState(home, { process, ...ports, isReady: false });

  // Its own word, since whatever answers on the port may be another server.
  const deadline = Date.now() + START_MS;
  while (!(await readText(home.serverLog))?.includes(`:${ports.uiPort}\n`)) {
    if (Date.now() > deadline) await stopDaemon(process);
    if (!isAlive(process)) return undefined;
    await sleep(20);
  }
  await keepHistories(cli, ports.port, home);
  const server = { process, ...ports, isReady: true };
  await writeServerState(home, server);
  return server;
}

/** The development server forgets a workflow after a day, and with it that its id was used. */
async function keepHistories(cli: string, port: number, home: Home): Promise<void> {
  const flags = ['--address', `127.0.0.1:${port}`, '--namespace', 'default', '--retention', RETENTION];
  await execa(cli, ['operator', 'namespace', 'update', ...flags], { env: { HOME: home.root }, extendEnv: false });
}

/** The first of the wished-for ports that is free on loopback, or else any. */
export async function freePort(...wishes: (number | undefined)[]): Promise<number> {
  const [wish = 0, ...rest] = wishes.filter((port) => port !== undefined);
  const server = createServer();
  try {
    await once(server.listen(wish, '127.0.0.1'), 'listening');
    return (server.address() as AddressInfo).port;
  } catch (error) {
    if (wish === 0) throw error;
    return await freePort(...rest);
  } finally {
    server.close();
  }
}
