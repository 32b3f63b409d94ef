import { setTimeout as sleep } from 'node:timers/promises';
import { LaunchFailure, messageOf } from '../contract/failure.ts';
import { OFFSET_HEADER, type LogEntry, type StoredEntry } from '../contract/log.ts';
import { hasEnded } from '../contract/steps.ts';
import { findLaunch } from './find.ts';
import { askGateway, gatewayUnavailable, isOwnHost } from './gateway.ts';
import { views } from './progress.ts';
import type { Session } from './session.ts';

export interface LogOptions {
  /** Go on until the launch has ended, also across restarts of its worker. Default: false. */
  follow?: boolean;
  /** Only this run: 1 for the launch, 2 for its first resume. Default: all. */
  run?: number;
  /** A named agent's events as it printed them, in place of their readable form. Default: false. */
  raw?: boolean;
  /** Ends the iteration with the signal's reason. */
  signal?: AbortSignal;
}

const [PAUSE_MS, LONGEST_PAUSE_MS] = [100, 1000];
const NEWLINE = 10;

/** A launch's log. It is read by byte offset, so a broken stream goes on with no gap and no repeat. */
export async function* logEntries(session: Session, id: string, options: LogOptions): AsyncGenerator<LogEntry> {
  const { follow = false, run, raw = false } = options;
  const signal = AbortSignal.any([session.signal, ...(options.signal ? [options.signal] : [])]);
  if (!(await hasReachedHost(session, id, follow, signal))) return;

  let offset: number | undefined;
  let isAway = false;
  for (let pauseMs = PAUSE_MS; ; pauseMs = Math.min(pauseMs * 1.3, LONGEST_PAUSE_MS)) {
    try {
      const query = Object.entries({ follow, run, offset }).filter(([, value]) => value !== undefined);
      const route = `log?${query.map((pair) => pair.join('=')).join('&')}`;
      const response = await askGateway(session, id, route, signal);
      [isAway, pauseMs] = [false, PAUSE_MS];
      offset = Number(response.headers[OFFSET_HEADER]);
      for await (const line of lines(response)) {
        offset += line.length + 1;
        for (const { view, ...entry } of entryOf(line)) if (view !== (raw ? 'readable' : 'raw')) yield entry;
      }
      return;
    } catch (error) {
      signal.throwIfAborted();
      const failure =
        error instanceof LaunchFailure ? error : gatewayUnavailable(`The log was cut off: ${messageOf(error)}.`);
      // Another host's gateway is looked up in Temporal.
      if (!follow || !['GATEWAY_UNAVAILABLE', 'TEMPORAL_UNAVAILABLE'].includes(failure.code)) throw failure;
      // A gateway that has answered before is expected back, and so is the worker here of a launch that goes on.
      if (offset === undefined && !isAway && !(await isExpectedBack(session, id))) throw failure;
      if (!isAway) session.notify('The worker is away. The output goes on when it returns.');
      isAway = true;
    }
    await sleep(pauseMs, undefined, { signal });
  }
}

async function isExpectedBack(session: Session, id: string): Promise<boolean> {
  const result = (await findLaunch(session, id))?.result;
  const isHere = !session.gateway.url && (await isOwnHost(session, result?.hostId));
  return result !== undefined && isHere && !hasEnded(result);
}

/** A run has no log until its host has entered it. One that Temporal has forgotten may still have one. */
async function hasReachedHost(session: Session, id: string, follow: boolean, signal: AbortSignal): Promise<boolean> {
  const view = await findLaunch(session, id);
  if (!view || view.result.run !== undefined) return true;
  for await (const { result } of views(session, view, follow, signal)) if (result.run !== undefined) return true;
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

/** Nothing for a line that a crash or a full disk cut short. */
function entryOf(line: Buffer): StoredEntry[] {
  try {
    return [JSON.parse(line.toString()) as StoredEntry];
  } catch {
    return [];
  }
}
