import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import { FILTER_ATTRIBUTE } from '../../contract/list.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import { lastLines } from '../../contract/text.ts';
import { requireFreeSpace } from '../../system/disk-reserve.ts';
import { endProcesses, findProcesses } from '../../system/end-processes.ts';
import { readText } from '../../system/files.ts';
import { shortHash, type Environment, type Home } from '../../system/home.ts';
import { identify, isAlive } from '../../system/process-table.ts';
import { ifRunning, readServerState, writeServerState, type ServerState } from '../../system/services.ts';
import { startDaemon, stopDaemon } from './daemon.ts';
import { withStackLock, type Notify } from './lock.ts';
import { ensureTemporalCli } from './temporal-cli.ts';

type Ports = Pick<ServerState, 'port' | 'uiPort'>;

const START_TIMEOUT_MS = 60_000;
const STOP_GRACE_MS = 10_000;
/** Set in the server's environment, so that it can be found without its state file. */
const SERVER_MARKER = 'SLIPWAY_SERVER';
const RETENTION = `${90 * 24}h`;

/**
 * These flags cut the time that a launch spends in Temporal to a fifth. With them, killing the server still loses no
 * data, but a power cut can lose the last commits.
 */
const TUNING_FLAGS = [
  ...['--dynamic-config-value', 'history.transferProcessorMaxPollRPS=2000'],
  // A single partition also makes queued launches start in order.
  ...['Read', 'Write'].flatMap((side) => ['--dynamic-config-value', `matching.numTaskqueue${side}Partitions=1`]),
  ...['--sqlite-pragma', 'journal_mode=wal', '--sqlite-pragma', 'synchronous=normal'],
];
const ATTRIBUTE_FLAGS = ['--search-attribute', `${FILTER_ATTRIBUTE}=KeywordList`];

/** Starts the embedded Temporal server, unless it is already running. */
export function ensureServer(
  home: Home,
  env: Environment,
  notify: Notify,
  defaultPorts: Ports = { port: 7233, uiPort: 8233 },
): Promise<ServerState> {
  return withStackLock(home, 'server', notify, async () => {
    const previous = await readServerState(home);
    if (previous?.isReady && isAlive(previous.process)) return previous;
    // Two servers must never share the database. One may be left by a command that died before it was ready.
    await endServer(home, previous);
    await requireFreeSpace(home);

    const cli = await ensureTemporalCli(home, env, notify);
    // Prefer the previous ports, so that a command which is waiting for the server can reconnect.
    const ports = {
      port: await freePort(previous?.port, defaultPorts.port),
      uiPort: await freePort(previous?.uiPort, defaultPorts.uiPort),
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

export function stopServer(home: Home, notify: Notify): Promise<boolean> {
  return withStackLock(home, 'server', notify, async () => endServer(home, await readServerState(home)));
}

/** Ends the server that the state names, or else one whose state file is damaged. Returns whether one was running. */
async function endServer(home: Home, state: ServerState | undefined): Promise<boolean> {
  const known = ifRunning(state);
  const marked = { marker: `${SERVER_MARKER}=${shortHash(home.root)}` };
  const wasRunning = known !== undefined || findProcesses(marked).length > 0;
  if (known) await stopDaemon(known.process);
  else await endProcesses(marked, STOP_GRACE_MS);
  return wasRunning;
}

/**
 * Starts the server. Returns undefined if it does not come up, for example because another process took a port first.
 */
async function start(cli: string, home: Home, ports: Ports): Promise<ServerState | undefined> {
  const listen = ['--ip', '127.0.0.1', '--port', String(ports.port), '--ui-port', String(ports.uiPort)];
  const flags = [...listen, '--db-filename', home.serverDatabase, ...ATTRIBUTE_FLAGS, ...TUNING_FLAGS];
  // GOGC makes the server collect garbage less often, at the cost of about 100 MB of memory.
  const env = { ...cliEnvironment(home), GOGC: '300', [SERVER_MARKER]: shortHash(home.root) };
  const child = await startDaemon([cli, 'server', 'start-dev', ...flags], env, home.serverLog);
  const process = identify(child.pid ?? 0);
  if (!process) return undefined;
  try {
    return await awaitReady(cli, home, { process, ...ports, isReady: false });
  } catch (error) {
    await stopDaemon(process);
    throw error;
  }
}

async function awaitReady(cli: string, home: Home, starting: ServerState): Promise<ServerState | undefined> {
  const { process, port, uiPort } = starting;
  await writeServerState(home, starting);

  // Wait for the server's log to show its UI port. Probing the port is not enough, because another server might answer.
  const deadline = Date.now() + START_TIMEOUT_MS;
  while (!(await readText(home.serverLog))?.includes(`:${uiPort}\n`)) {
    if (Date.now() > deadline) await stopDaemon(process);
    if (!isAlive(process)) return undefined;
    await sleep(20);
  }
  await extendRetention(cli, port, home);
  const server = { ...starting, isReady: true };
  await writeServerState(home, server);
  return server;
}

/** By default the development server deletes a workflow after a day, and then no longer knows that its id was used. */
async function extendRetention(cli: string, port: number, home: Home): Promise<void> {
  const flags = ['--address', `127.0.0.1:${port}`, '--namespace', 'default', '--retention', RETENTION];
  await execa(cli, ['operator', 'namespace', 'update', ...flags], {
    env: cliEnvironment(home),
    extendEnv: false,
    timeout: START_TIMEOUT_MS,
  });
}

/** Without USER, the Temporal CLI fails for a user id that has no passwd entry. */
function cliEnvironment(home: Home) {
  return { HOME: home.root, USER: 'slipway' };
}

/** Returns the first preferred port that is free on loopback, or else any free port. */
export async function freePort(...preferredPorts: (number | undefined)[]): Promise<number> {
  const [preferred = 0, ...rest] = preferredPorts.filter((port) => port !== undefined);
  const server = createServer();
  try {
    await once(server.listen(preferred, '127.0.0.1'), 'listening');
    return (server.address() as AddressInfo).port;
  } catch (error) {
    if (preferred === 0) throw error;
    return await freePort(...rest);
  } finally {
    server.close();
  }
}
