import { DefaultLogger, Runtime, type LogEntry } from '@temporalio/worker';
import { usesEmbeddedStack } from '../../client/target.ts';
import { messageOf, toFailure } from '../../contract/failure.ts';
import { printable } from '../../contract/text.ts';
import { findHome } from '../../system/home.ts';
import { startWorker } from '../../worker/index.ts';
import type { Context } from '../context/context.ts';
import { ensureServer } from '../stack/server.ts';

const SHUTDOWN_MS = 5000;

/** What the SDK says of every healthy start. */
const ROUTINE = /^Worker state changed|^No \w+( services)? registered/;

export default async function worker({ env, output }: Context, { logFormat }: { logFormat?: string }): Promise<void> {
  const isJson = (logFormat ?? (process.stderr.isTTY ? 'text' : 'json')) === 'json';
  const log = ({ level, message, meta = {} }: Pick<LogEntry, 'level' | 'message' | 'meta'>) => {
    if (ROUTINE.test(message)) return;
    const fields = { time: new Date().toISOString(), level, message, ...factsIn(meta) };
    const text = Object.values<unknown>(fields).filter((value) => value !== undefined);
    output.note(isJson ? JSON.stringify(fields) : printable(text.map(String).join(' ')));
  };
  Runtime.install({
    logger: new DefaultLogger('INFO', log),
    telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' }, forward: {} } },
    shutdownSignals: [],
  });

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

  let isLeaving = false;
  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.on(signal, () => {
      if (isLeaving && signal === 'SIGINT') process.exit(130);
      isLeaving = true;
      log({ level: 'INFO', message: 'Draining. Scripts and agents go on.' });
      // With Temporal away the steps cannot be handed back, and nothing is lost by leaving anyway.
      setTimeout(() => process.exit(), drainMs + SHUTDOWN_MS).unref();
      started.shutdown().catch(() => undefined);
    });
  }
  // For `slipway up`, which started this process.
  if (process.connected) process.send?.({});
  await done;
}

/** Slipway's own lines name the launch. Temporal's name a workflow, whose id starts with the launch's. */
function factsIn({ launch, workflowId, step, activityType, state, code, ms, error }: Record<string, unknown>) {
  const id =
    typeof workflowId === 'string' && !/^(?:gc|warm|group)\//.test(workflowId) ? workflowId.split('/')[0] : undefined;
  return {
    launch: launch ?? id,
    step: step ?? activityType,
    state,
    code,
    ms,
    error: error ? messageOf(error) : undefined,
  };
}
