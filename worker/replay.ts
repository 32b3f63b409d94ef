// slipway/testing: replays launch histories against this build, for your own tests.
import { readFile } from 'node:fs/promises';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { historyFromJSON, type History } from '@temporalio/common/proto-utils';
import { Worker, type ReplayWorkerOptions } from '@temporalio/worker';
import { LaunchFailure, messageOf } from '../contract/failure.ts';
import { convertingOptions } from './converter.ts';

/** The path of a saved history, or a history that Temporal's client fetched, with a name for the report. */
export type ReplaySource = string | { name: string; history: History };

export interface Replayed {
  name: string;
  /** Why it does not replay. Absent when it does. */
  error?: string;
}

export type ReplayOptions = Pick<ReplayWorkerOptions, 'dataConverter' | 'workflowBundle'>;

/** Replays each history, and reports on each. It needs no Temporal server. */
export async function replay(
  sources: Iterable<ReplaySource> | AsyncIterable<ReplaySource>,
  options: ReplayOptions = {},
): Promise<Replayed[]> {
  const reports: Replayed[] = [];
  async function* histories() {
    for await (const source of sources) {
      const report: Replayed = { name: typeof source === 'string' ? source : source.name };
      const workflowId = String(reports.push(report) - 1);
      try {
        yield { workflowId, history: typeof source === 'string' ? await readHistory(source) : source.history };
      } catch (error) {
        report.error = `It cannot be read as a workflow history: ${messageOf(error)}`;
      }
    }
  }
  const worker = { ...(await convertingOptions(process.env)), ...options };
  for await (const { workflowId, error } of Worker.runReplayHistories(worker, histories())) {
    const report = reports[Number(workflowId)];
    if (report && error) report.error = error.message;
  }
  return reports;
}

/** Rejects with `REPLAY_FAILED` unless there is a history, and every one replays. */
export async function assertReplays(...args: Parameters<typeof replay>): Promise<void> {
  const reports = await replay(...args);
  if (reports.length === 0) throw new LaunchFailure('REPLAY_FAILED', 'There was no history to replay.');
  const failures = reports.flatMap(({ name, error }) => (error === undefined ? [] : [`${name}: ${error}`]));
  if (failures.length > 0) throw new LaunchFailure('REPLAY_FAILED', failures.join('\n'));
}

async function readHistory(path: string): Promise<History> {
  const history = historyFromJSON(JSON.parse(legacyHookDecode(await readFile(path), 'utf-8')));
  if (!history.events?.[0]?.workflowExecutionStartedEventAttributes) throw new Error('it does not begin with a start.');
  if (history.events.length < 3) throw new Error('no worker had taken the workflow when it was saved.');
  return history;
}
