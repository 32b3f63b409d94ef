import { DefaultLogger, Runtime, type LogEntry } from '@temporalio/worker';
import { usesEmbeddedStack } from '../../client/target.ts';
import { messageOf, toFailure } from '../../contract/failure.ts';
import { printable } from '../../contract/text.ts';
import { findHome } from '../../system/home.ts';
import { startWorker } from '../../worker/index.ts';
import type { Context } from '../context.ts';
import { ensureServer } from '../stack/server.ts';

const SHUTDOWN_MS = 5000;

/** What the SDK says of every healthy start. */
const ROUTINE = /^Worker state changed|^No \w+( services)? registered/;

export default async function worker({ env, output }: Context): Promise<void> {
  const log = ({ level, message, meta = {} }: Pick<LogEntry, 'level' | 'message' | 'meta'>) => {
    if (ROUTINE.test(message)) return;
    const about: unknown[] = [meta.launch ?? meta.workflowId, meta.activityType, meta.error && messageOf(meta.error)];
    output.note(printable([new Date().toISOString(), level, message, ...about].filter(Boolean).map(String).join(' ')));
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
  const { host, taskQueue, gateway, done } = started;
  log({ level: 'INFO', message: `Ready on ${host}: task queue ${taskQueue}, gateway ${gateway}` });

  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.on(signal, () => {
      // With Temporal away the steps cannot be handed back, and nothing is lost by leaving anyway.
      setTimeout(() => process.exit(), SHUTDOWN_MS).unref();
      started.shutdown().catch(() => undefined);
    });
  }
  // For `slipway up`, which started this process.
  if (process.connected) process.send?.({});
  await done;
}
