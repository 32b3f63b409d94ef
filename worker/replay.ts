// Replays workflow histories against this build, for `slipway/testing` and `slipway replay`.
import { readFile } from 'node:fs/promises';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { historyFromJSON, type History } from '@temporalio/common/proto-utils';
import { Worker, type ReplayWorkerOptions } from '@temporalio/worker';
import { LaunchFailure, messageOf } from '../contract/failure.ts';
import { convertingOptions } from './converter.ts';

/**
 * A history to replay: the path of a JSON file, or a history fetched with Temporal's client and a name to report it by.
 */
export type ReplaySource = string | { name: string; history: History };

/** The outcome of replaying one history. */
export interface Replayed {
  /** The file's path, or the name that was given with the history. */
  name: string;
  /** Why the history could not be read or replayed. Absent if the replay succeeded. */
  error?: string;
}

/** Options for {@link replay} and {@link assertReplays}. */
export interface ReplayOptions {
  /**
   * Decodes the payloads in the histories.
   *
   * @default Temporal's default converter, which also decrypts if `SLIPWAY_ENCRYPTION_KEYS` is set
   */
  dataConverter?: ReplayWorkerOptions['dataConverter'];
  /**
   * The workflow code to replay against.
   *
   * @default This build's workflows
   */
  workflowBundle?: ReplayWorkerOptions['workflowBundle'];
}

/**
 * Replays each history and returns one report for each, in the same order. A history that fails to replay does not
 * reject the call: its report has an `error`. No Temporal server is needed.
 */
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
        report.error = `The file cannot be read as a workflow history: ${messageOf(error)}`;
      }
    }
  }
  const workerOptions = { ...(await convertingOptions(process.env)), ...options };
  for await (const { workflowId, error } of Worker.runReplayHistories(workerOptions, histories())) {
    const report = reports[Number(workflowId)];
    if (report && error) report.error = error.message;
  }
  return reports;
}

/**
 * Like {@link replay}, but rejects with `REPLAY_FAILED` if any history fails to replay, or if there are no histories.
 */
export async function assertReplays(...args: Parameters<typeof replay>): Promise<void> {
  const reports = await replay(...args);
  if (reports.length === 0) throw new LaunchFailure('REPLAY_FAILED', 'There was no history to replay.');
  const failures = reports.flatMap(({ name, error }) => (error === undefined ? [] : [`${name}: ${error}`]));
  if (failures.length > 0) throw new LaunchFailure('REPLAY_FAILED', failures.join('\n'));
}

async function readHistory(path: string): Promise<History> {
  const history = historyFromJSON(JSON.parse(legacyHookDecode(await readFile(path), 'utf-8')));
  if (!history.events?.[0]?.workflowExecutionStartedEventAttributes)
    throw new Error('its first event is not WorkflowExecutionStarted.');
  if (history.events.length < 3) throw new Error('it was saved before any worker had picked up the workflow.');
  return history;
}
