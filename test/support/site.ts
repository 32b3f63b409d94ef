import { spawn, type ChildProcess } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { afterAll, beforeAll } from '@jest/globals';
import { Client, Connection } from '@temporalio/client';
import { connect, type LaunchRequest, type Slipway } from '../../client/index.ts';
import type { ConfigInput } from '../../contract/config.ts';
import type { Environment } from '../../system/home.ts';
import { writeFiles } from './git.ts';
import { ENGINES, startSharedExecutors } from './remote.ts';
import { CLI, useSandbox } from './sandbox.ts';
import { collect } from './wait.ts';

export type Site = ReturnType<typeof useSite>;
export type Draft = Partial<LaunchRequest> & { repo: string };

interface SiteOptions {
  timing?: ConfigInput['timing'];
  env?: Environment;
  /** The rest of the worker's configuration. It is asked for just before the first worker starts. */
  config?: () => ConfigInput | Promise<ConfigInput>;
  /** Default: true. */
  hasWorker?: boolean;
  /** Another site's, for a second host of the same fleet. */
  taskQueue?: string;
  /** Another Temporal server than the shared one. */
  address?: string;
}

export { sh } from './programs.ts';

/** A sandbox with a real worker process, on a task queue of its own at the shared Temporal server. */
export function useSite({
  timing,
  env,
  config,
  hasWorker = true,
  taskQueue = `test-${randomUUID()}`,
  address = process.env.TEST_TEMPORAL_ADDRESS,
}: SiteOptions = {}) {
  let worker: ChildProcess | undefined;
  let printed = '';
  let slipway: Slipway;
  let client: Client;
  let shared: Awaited<ReturnType<typeof startSharedExecutors>> | undefined;

  // Before the sandbox's own hook, which removes the folder.
  afterAll(async () => {
    await site.killWorker();
    await shared?.close();
    await slipway.close();
    await client.connection.close();
  });
  const sandbox = useSandbox({ TEMPORAL_ADDRESS: address, SLIPWAY_TASK_QUEUE: taskQueue, ...env });
  beforeAll(async () => {
    if (ENGINES) shared = await startSharedExecutors(sandbox);
    const settings = { executors: shared?.profiles, ...(await config?.()), timing: { stopGrace: '500ms', ...timing } };
    writeFiles(sandbox.home.root, { 'config.yaml': JSON.stringify(settings) });
    client = new Client({ connection: await Connection.connect({ address }) });
    slipway = await connect({ client, env: sandbox.env });
    if (hasWorker) await site.startWorker();
  });

  const site = {
    ...sandbox,
    taskQueue,
    get slipway() {
      return slipway;
    },
    get client() {
      return client;
    },
    /** What the latest worker has logged. */
    workerLog: () => printed,
    /** An id that no other test has, on any task queue. */
    id: (name = 'launch') => `${name}-${randomUUID().slice(0, 8)}`,
    start: (draft: Draft) => slipway.start({ agent: { command: ['true'] }, ...draft }),
    run: async (draft: Draft) => (await site.start(draft)).result(),
    log: async (id: string) => (await collect(slipway.get(id).logs())).join(''),

    async startWorker({ program = [CLI, 'worker'], env: more = {} }: { program?: string[]; env?: Environment } = {}) {
      const child = spawn(process.execPath, program, {
        env: { ...sandbox.env, ...more },
        stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
      });
      worker = child;
      printed = '';
      child.stderr?.on('data', (chunk: Buffer) => (printed += chunk.toString()));
      const [word] = await Promise.race([once(child, 'message'), once(child, 'exit')]);
      if (typeof word !== 'object' || word?.failure)
        throw new Error(`The worker did not start: ${JSON.stringify(word)} ${printed}`);
      child.disconnect();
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
