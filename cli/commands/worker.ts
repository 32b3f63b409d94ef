import { DefaultLogger, Runtime, type LogEntry } from '@temporalio/worker';
import { usesEmbeddedStack } from '../../client/target.ts';
import { messageOf, toFailure } from '../../contract/failure.ts';
import { OWN_WORKFLOW_ID } from '../../contract/id.ts';
import { printable } from '../../contract/text.ts';
import { keepHeapSmallAbove } from '../../system/heap.ts';
import { findHome } from '../../system/home.ts';
import { startWorker } from '../../worker/index.ts';
import type { Context } from '../context/context.ts';
import { ensureServer } from '../stack/server.ts';

const SHUTDOWN_GRACE_MS = 5000;
/** A worker reaches this size with about a hundred launches. */
const LARGE_WORKER_BYTES = 330e6;

/** Messages that Temporal's SDK logs at every normal start. They are left out of the log. */
const ROUTINE_SDK_MESSAGE = /^Worker state changed|^No \w+( services)? registered/;

export default async function worker({ env, output }: Context, { logFormat }: { logFormat?: string }): Promise<void> {
  const isJson = (logFormat ?? (process.stderr.isTTY ? 'text' : 'json')) === 'json';
  const log = ({ level, message, meta = {} }: Pick<LogEntry, 'level' | 'message' | 'meta'>) => {
    if (ROUTINE_SDK_MESSAGE.test(message)) return;
    const fields = { time: new Date().toISOString(), level, message, ...logFields(meta) };
    const text = Object.values<unknown>(fields).filter((value) => value !== undefined);
    output.note(isJson ? JSON.stringify(fields) : printable(text.map(String).join(' ')));
  };
  Runtime.install({
    logger: new DefaultLogger('INFO', log),
    telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' }, forward: {} } },
    shutdownSignals: [],
  });

  keepHeapSmallAbove(LARGE_WORKER_BYTES);

  let started;
  try {
    if (usesEmbeddedStack(env)) await ensureServer(findHome(env), env, output.note);
    started = await startWorker({ env });
  } catch (error) {
    process.send?.({ failure: toFailure(error) });
    await Runtime.instance().shutdown();
    throw error;
  }
  const { host, taskQueue, gateway, drainMs, done } = started;
  log({ level: 'INFO', message: `Ready on ${host}: task queue ${taskQueue}, gateway ${gateway}` });

  let isShuttingDown = false;
  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.on(signal, () => {
      if (isShuttingDown && signal === 'SIGINT') process.exit(130);
      isShuttingDown = true;
      log({ level: 'INFO', message: 'Draining. Scripts and agents keep running.' });
      // Exit even if the shutdown hangs. While Temporal is down the worker cannot hand back its running activities, and
      // exiting without doing so loses nothing.
      setTimeout(() => process.exit(), drainMs + SHUTDOWN_GRACE_MS).unref();
      started.shutdown().catch(() => undefined);
    });
  }
  // If `slipway up` started this process, tell it that the worker is ready.
  if (process.connected) process.send?.({});
  await done;
}

/**
 * The fields to log from a log entry's metadata. Slipway's entries name the launch. Temporal's entries name a workflow
 * instead, whose id starts with the launch id.
 */
function logFields({ launch, workflowId, step, activityType, state, code, ms, error }: Record<string, unknown>) {
  const id =
    typeof workflowId === 'string' && !OWN_WORKFLOW_ID.test(workflowId)
      ? workflowId.replace(/\/[a-z]+\/[\da-f-]{36}$/, '')
      : undefined;
  return {
    launch: launch ?? id,
    step: step ?? activityType,
    state,
    code,
    ms,
    error: error ? messageOf(error) : undefined,
  };
}
