import { spawn, type ChildProcess } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { afterAll, beforeAll } from '@jest/globals';
import type { LaunchRequest, Slipway } from '../../client/index.ts';
import type { ConfigInput } from '../../contract/config.ts';
import type { Environment } from '../../system/home.ts';
import { usesRemoteExecutor } from './executors.ts';
import { writeFiles } from './git.ts';
import { importOnce } from './import-once.ts';
import type * as InProcess from './in-process/host.ts';
import { NODE_FLAGS } from './node-flags.js';
import { CLI, useSandbox, type Sandbox } from './sandbox.ts';
import { Client, connect, Connection } from './sdk.ts';
import { collect } from './wait.ts';

export type Site = ReturnType<typeof useSite>;
export type Draft = Partial<LaunchRequest> & ({ repo: string } | { from: string });

export interface HostOptions {
  timing?: ConfigInput['timing'];
  env?: Environment;
  /** The rest of the host's configuration. It is asked for just before the first test. */
  config?: () => ConfigInput | Promise<ConfigInput>;
}

interface SiteOptions extends HostOptions {
  /** Default: true. */
  hasWorker?: boolean;
  /** Another site's, for a second host of the same fleet. */
  taskQueue?: string;
  /** Another Temporal server than the shared one. */
  address?: string;
}

interface WorkerOptions {
  /** Node's arguments. */
  program?: string[];
  env?: Environment;
  /** A command that executes the rest of its arguments. */
  wrapper?: string[];
}

export { sh } from './programs.ts';

/** Writes the host's config.yaml. It has the profiles of the remote executors if this file's tests need them. */
async function configure(sandbox: Sandbox, { config, timing }: HostOptions) {
  const shared = usesRemoteExecutor() ? await (await import('./remote.ts')).startSharedExecutors(sandbox) : undefined;
  const settings = { executors: shared?.profiles, ...(await config?.()), timing: { stopGrace: '500ms', ...timing } };
  writeFiles(sandbox.home.root, { 'config.yaml': JSON.stringify(settings) });
  return { settings: settings as ConfigInput, close: () => shared?.close() };
}

function launcher(slipway: () => Slipway) {
  const start = (draft: Draft) => slipway().start({ agent: { command: ['true'] }, ...draft });
  return {
    /** An id that no other test has, on any task queue. */
    id: (name = 'launch') => `${name}-${randomUUID().slice(0, 8)}`,
    start,
    run: async (draft: Draft) => (await start(draft)).result(),
    log: async (id: string) => (await collect(slipway().get(id).logs())).join(''),
  };
}

/**
 * A sandbox whose host runs in this process: the real SDK, workflows, activities and git, with no Temporal server and no
 * worker. Use `useSite` to test history, cancellation, restarts, the command line, or what the worker's process holds.
 */
export function useInProcessSite(options: HostOptions = {}) {
  let host: Awaited<ReturnType<typeof InProcess.startHost>>;
  let configured: Awaited<ReturnType<typeof configure>>;

  // Before the sandbox's own hook, which removes the folder.
  afterAll(async () => {
    await host?.close();
    await configured?.close();
  });
  const sandbox = useSandbox(options.env);
  beforeAll(async () => {
    configured = await configure(sandbox, options);
    await restartHost();
  });

  async function restartHost(env: Environment = {}) {
    const { startHost } = await importOnce<typeof InProcess>(process.env.TEST_IN_PROCESS_HOST ?? '');
    await host?.close();
    host = await startHost(configured.settings, { ...sandbox.env, ...env });
  }

  // The command line needs a Temporal server, and would start an embedded one.
  const noCli = { cli: undefined, json: undefined, spawnCli: undefined };
  return {
    ...sandbox,
    ...noCli,
    ...launcher(() => host.slipway),
    get slipway() {
      return host.slipway;
    },
    workerLog: () => host.logged.join('\n'),
    hostParts: () => host.parts,
    /** Opens the host again, with these variables added. The histories of earlier launches are gone afterwards. */
    restartHost,
  };
}

/** A sandbox with a real worker process, on a task queue of its own at the shared Temporal server. */
export function useSite({
  hasWorker = true,
  taskQueue = `test-${randomUUID()}`,
  address = process.env.TEST_TEMPORAL_ADDRESS,
  ...options
}: SiteOptions = {}) {
  let worker: ChildProcess | undefined;
  let printed = '';
  let slipway: Slipway;
  let client: InstanceType<typeof Client>;
  let configured: Awaited<ReturnType<typeof configure>>;

  // Before the sandbox's own hook, which removes the folder.
  afterAll(async () => {
    await site.killWorker();
    await configured?.close();
    await slipway?.close();
    await client?.connection.close();
  });
  const sandbox = useSandbox({ TEMPORAL_ADDRESS: address, SLIPWAY_TASK_QUEUE: taskQueue, ...options.env });
  beforeAll(async () => {
    configured = await configure(sandbox, options);
    client = new Client({ connection: await Connection.connect({ address }) });
    slipway = await connect({ client, env: sandbox.env });
    if (hasWorker) await site.startWorker();
  });

  const site = {
    ...sandbox,
    ...launcher(() => slipway),
    taskQueue,
    get slipway() {
      return slipway;
    },
    get client() {
      return client;
    },
    /** What the latest worker has logged. */
    workerLog: () => printed,

    async startWorker({ program = [CLI, 'worker'], env: more = {}, wrapper = [] }: WorkerOptions = {}) {
      const [command = '', ...args] = [...wrapper, process.execPath, ...NODE_FLAGS, ...program];
      const child = spawn(command, args, {
        // Temporal then runs workflows on the main thread, which spares a third of the worker's start.
        env: { TEMPORAL_DEBUG: '1', ...sandbox.env, ...more },
        stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
      });
      worker = child;
      printed = '';
      child.stderr?.on('data', (chunk: Buffer) => (printed += chunk.toString()));
      const [word] = await Promise.race([once(child, 'message'), once(child, 'exit')]);
      if (typeof word !== 'object' || word?.failure)
        throw new Error(`The worker did not start: ${JSON.stringify(word)} ${printed}`);
      child.disconnect();
      child.once('close', (status) => {
        if (worker === child) process.stderr.write(`The worker exited with ${status}:\n${printed.slice(-4000)}\n`);
      });
      return child;
    },
    async killWorker(signal: NodeJS.Signals = 'SIGKILL') {
      const child = worker;
      worker = undefined;
      if (child?.kill(signal)) await once(child, 'exit');
    },

    /** The activities of a launch's latest run, as the Temporal UI lists them. */
    async activities(id: string) {
      const events = (await client.workflow.getHandle(id).fetchHistory()).events ?? [];
      return events.flatMap(({ activityTaskScheduledEventAttributes: scheduled, userMetadata }) => {
        const summary = Buffer.from(userMetadata?.summary?.data ?? []).toString();
        return scheduled ? [{ name: scheduled.activityType?.name, summary: JSON.parse(summary) as string }] : [];
      });
    },
    /** All of a launch's latest history as text, with its payloads decoded. */
    async payloads(id: string) {
      const history = await client.workflow.getHandle(id).fetchHistory();
      return (
        (await slipway.get(id).history()) +
        JSON.stringify(history).replace(/"data":"([^"]*)"/g, (_, data) => atob(data))
      );
    },
    activityNames: async (id: string) => (await site.activities(id)).map(({ name }) => name),
  };
  return site;
}
