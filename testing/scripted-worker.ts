import { Client } from '@temporalio/client';
import type { PayloadCodec } from '@temporalio/common';
import { NativeConnection, Worker } from '@temporalio/worker';
import { callActivities } from '../activities/calls.ts';
import { openSession } from '../client/session.ts';
import { parseConfig } from '../contract/config.ts';
import { hostQueue } from '../contract/fleet.ts';
import { DEFAULT_TASK_QUEUE } from '../contract/steps.ts';
import { createLiveActivities } from '../host/runtime/live-activities.ts';
import { createWaits } from '../host/runtime/waits.ts';
import { convertingOptions } from '../worker/converter.ts';
import { sdkCallsOf } from '../worker/sdk-calls.ts';
import type { Script, ScriptedCall } from './script.ts';
import { scriptedOperations } from './scripted-operations.ts';
import { SCRIPTED_HOST, scriptedSteps, type ScriptedHost } from './scripted-steps.ts';

/** The options of {@link startScriptedWorker}. */
export interface ScriptedWorkerOptions extends Script {
  /** The address of the Temporal server of your test, such as a `TestWorkflowEnvironment`'s `address`. */
  address: string;
  /**
   * The Temporal namespace to serve.
   * @default 'default'
   */
  namespace?: string;
  /**
   * The task queue to take launches from.
   * @default 'slipway'
   */
  taskQueue?: string;
  /**
   * The payload codecs of your orchestrator.
   * @default No codecs
   */
  dataConverter?: { payloadCodecs?: PayloadCodec[] };
}

/** A running scripted worker. */
export interface ScriptedWorker {
  /** The steps and operations so far, in the order in which they began. */
  calls: readonly ScriptedCall[];
  /** Stops the worker. Steps that are still waiting are abandoned. */
  shutdown(): Promise<void>;
}

/**
 * Starts a worker that runs Slipway's real workflows over scripted steps, to test an orchestrator with no repository and no
 * agent. Requests and options are validated as a real worker validates them.
 */
export async function startScriptedWorker(options: ScriptedWorkerOptions): Promise<ScriptedWorker> {
  const { address, namespace = 'default', taskQueue = DEFAULT_TASK_QUEUE, steps, operations } = options;
  const host: ScriptedHost = {
    ...{ config: parseConfig({}, 'config'), liveActivities: createLiveActivities(), waits: createWaits() },
    ...{ taskQueue, script: { steps, operations }, launches: new Map(), calls: [] },
  };
  const { workflowBundle, dataConverter } = await convertingOptions({}, options.dataConverter?.payloadCodecs);
  const connection = await NativeConnection.connect({ address });
  const client = new Client({ connection, namespace, dataConverter });
  const session = await openSession({ client, env: { TEMPORAL_ADDRESS: address }, taskQueue });
  const activities = {
    ...scriptedSteps(host),
    ...scriptedOperations(host),
    ...callActivities(host, sdkCallsOf(session)),
  };
  const common = { connection, namespace, dataConverter, activities, maxConcurrentActivityTaskExecutions: 10_000 };
  const workers = [
    await Worker.create({ ...common, taskQueue, workflowBundle }),
    await Worker.create({ ...common, taskQueue: hostQueue(taskQueue, SCRIPTED_HOST.hostId) }),
  ];
  const running = Promise.all(workers.map((worker) => worker.run()));
  return {
    calls: host.calls,
    async shutdown() {
      for (const worker of workers) worker.shutdown();
      await running.finally(() => connection.close());
    },
  };
}
