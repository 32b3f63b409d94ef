import { DefaultLogger, Runtime } from '@temporalio/worker';
import { mapErrors, openSession, type Session } from '../../client/session.ts';
import { invalidRequest, LaunchFailure } from '../../contract/failure.ts';
import { printable } from '../../contract/text.ts';
import { replay as replayAll, type ReplaySource } from '../../worker/replay.ts';
import type { Context } from '../context/context.ts';

export default async function replay(
  { env, output }: Context,
  files: string[],
  { query }: { query?: string },
): Promise<void> {
  if (files.length === 0 && query === undefined) {
    throw invalidRequest(
      'files',
      'are missing.',
      'Pass the paths of saved histories, or select histories on the server with --query.',
    );
  }
  // Silence Temporal's logger. The report already contains everything that it would log.
  Runtime.install({
    logger: new DefaultLogger('ERROR', () => undefined),
    telemetryOptions: { logging: { forward: {} } },
  });
  const session = query === undefined ? undefined : await openSession({ env, onNotice: output.note });
  let reports;
  try {
    reports = await replayAll([...files, ...(session ? await mapErrors(() => fetchAll(session, query ?? '')) : [])]);
  } finally {
    await session?.close();
  }
  if (reports.length === 0) throw new LaunchFailure('REPLAY_FAILED', 'No Slipway workflow matches the query.');

  const failed = reports.filter(({ error }) => error !== undefined).length;
  const lines = reports.map(({ name, error }) => printable(error === undefined ? `✓ ${name}` : `✗ ${name}: ${error}`));
  output.report(reports, [...lines, `${reports.length - failed} of ${reports.length} histories replay.`].join('\n'));
  if (failed > 0) process.exitCode = 1;
}

async function fetchAll({ client, taskQueue }: Session, query: string): Promise<ReplaySource[]> {
  const sources = [];
  for await (const execution of client.workflow.list({ query })) {
    const { workflowId, runId } = execution;
    if (execution.taskQueue !== taskQueue) continue;
    const history = await client.workflow.getHandle(workflowId, runId).fetchHistory();
    const hasRun = history.events?.some((event) => event.workflowTaskStartedEventAttributes);
    if (hasRun) sources.push({ name: `${workflowId} (${runId})`, history });
  }
  return sources;
}
