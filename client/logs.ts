import { setTimeout as sleep } from 'node:timers/promises';
import { LaunchFailure, messageOf } from '../contract/failure.ts';
import { OFFSET_HEADER, parseLogLine, type LogEntry, type LogMark } from '../contract/log.ts';
import { hasEnded } from '../contract/steps.ts';
import { findLaunch } from './find.ts';
import { getFromGateway, gatewayUnavailable, isLocalHost } from './gateway.ts';
import { getFromOwner } from './moved-launch.ts';
import { runViews } from './progress.ts';
import type { Session } from './session.ts';

/** Options for `Launch.logs` and `Launch.logEntries`. */
export interface LogOptions {
  /**
   * Keep yielding new output until the launch has ended, even across restarts of its worker.
   *
   * @default false
   */
  follow?: boolean;
  /**
   * Only the output of this run: 1 is the original launch, 2 its first resume, and so on.
   *
   * @default All runs
   */
  run?: number;
  /**
   * Yield a named agent's events exactly as it printed them, instead of their readable form.
   *
   * @default false
   */
  raw?: boolean;
  /**
   * Give each entry its time, as `at`. `logs` puts that time before each line.
   *
   * @default false
   */
  timestamps?: boolean;
  /**
   * For `logEntries`: also yield an entry with `begins` where a later run or turn begins.
   *
   * @default false
   */
  marks?: boolean;
  /**
   * Aborting makes the iteration throw the signal's reason.
   *
   * @default undefined
   */
  signal?: AbortSignal;
}

const [MIN_RETRY_MS, MAX_RETRY_MS] = [100, 1000];
const NEWLINE = 10;

/** Yields a launch's log. After a broken connection it resumes at a byte offset, so nothing is skipped or repeated. */
export async function* logEntries(session: Session, id: string, options: LogOptions): AsyncGenerator<LogEntry> {
  const { follow = false, run, raw = false, timestamps = false, marks = false } = options;
  const signal = AbortSignal.any([session.signal, ...(options.signal ? [options.signal] : [])]);
  if (!(await hasReachedHost(session, id, follow, signal))) return;

  let offset: number | undefined;
  let hostId: string | undefined;
  let lastMark: LogMark = { run: 1 };
  let isDisconnected = false;
  for (let retryMs = MIN_RETRY_MS; ; retryMs = Math.min(retryMs * 1.3, MAX_RETRY_MS)) {
    try {
      const query = Object.entries({ follow, run, offset }).filter(([, value]) => value !== undefined);
      const route = `log?${query.map((pair) => pair.join('=')).join('&')}`;
      // Someone who is following a log when its host is lost has not asked for the launch to be taken over.
      const isFirst = offset === undefined && !isDisconnected;
      const found = isFirst
        ? await getFromOwner(session, id, route, signal)
        : { response: await getFromGateway(session, id, route, signal, hostId), hostId };
      const { response } = found;
      hostId = found.hostId;
      [isDisconnected, retryMs] = [false, MIN_RETRY_MS];
      offset = Number(response.headers[OFFSET_HEADER]);
      for await (const line of lines(response)) {
        offset += line.length + 1;
        for (const { view, at, ...entry } of parseLogLine(line.toString())) {
          // Each process of a later run begins with a mark, so only the run's first mark is yielded.
          const { begins } = entry;
          const isNewMark = begins && (begins.run !== lastMark.run || (begins.turn ?? 1) > 1);
          lastMark = begins ?? lastMark;
          if (begins ? marks && isNewMark : view !== (raw ? 'readable' : 'raw'))
            yield { ...entry, ...(timestamps && at !== undefined && { at: new Date(at).toJSON() }) };
        }
      }
      return;
    } catch (error) {
      signal.throwIfAborted();
      const failure =
        error instanceof LaunchFailure ? error : gatewayUnavailable(`The log was cut off: ${messageOf(error)}.`);
      // A Temporal outage is retried too, because finding another host's gateway needs Temporal.
      if (!follow || !['GATEWAY_UNAVAILABLE', 'TEMPORAL_UNAVAILABLE'].includes(failure.code)) throw failure;
      // Retry only if the gateway has responded before, or if the launch is still running on the local host.
      if (offset === undefined && !isDisconnected && !(await isLocalAndRunning(session, id))) throw failure;
      if (!isDisconnected) session.notify('The worker is unreachable. The output continues when the worker is back.');
      isDisconnected = true;
    }
    await sleep(retryMs, undefined, { signal });
  }
}

async function isLocalAndRunning(session: Session, id: string): Promise<boolean> {
  const result = (await findLaunch(session, id))?.result;
  const isLocal = !session.gateway.url && (await isLocalHost(session, result?.hostId));
  return result !== undefined && isLocal && !hasEnded(result);
}

/**
 * Whether the run may have a log, which is so once its host has a record of it. With `follow`, waits for that. A launch
 * whose history Temporal has already deleted may still have a log.
 */
async function hasReachedHost(session: Session, id: string, follow: boolean, signal: AbortSignal): Promise<boolean> {
  const view = await findLaunch(session, id);
  if (!view || view.result.run !== undefined) return true;
  for await (const { result } of runViews(session, view, follow, signal)) if (result.run !== undefined) return true;
  return false;
}

async function* lines(stream: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of stream) {
    rest = Buffer.concat([rest, chunk]);
    for (let end = rest.indexOf(NEWLINE); end >= 0; end = rest.indexOf(NEWLINE)) {
      yield rest.subarray(0, end);
      rest = rest.subarray(end + 1);
    }
  }
}
