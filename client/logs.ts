import { setTimeout as sleep } from 'node:timers/promises';
import { LaunchFailure, messageOf } from '../contract/failure.ts';
import { parseId } from '../contract/parse-request.ts';
import { OFFSET_HEADER, type LogEntry } from '../contract/log.ts';
import { readWorkerState } from '../system/services.ts';
import { findLaunch } from './find.ts';
import { askGateway, gatewayUnavailable } from './gateway.ts';
import { views } from './progress.ts';
import type { Session } from './session.ts';

export interface LogOptions {
  /** Go on until the launch has ended, also across restarts of its worker. Default: false. */
  follow?: boolean;
  /** Only this run: 1 for the launch, 2 for its first resume. Default: all. */
  run?: number;
  /** Ends the iteration with the signal's reason. */
  signal?: AbortSignal;
}

const PAUSE_MS = 100;
const NEWLINE = 10;

/** A launch's log. It is read by byte offset, so a broken stream goes on with no gap and no repeat. */
export async function* logEntries(session: Session, id: string, options: LogOptions): AsyncGenerator<LogEntry> {
  const { follow = false, run } = options;
  const signal = AbortSignal.any([session.signal, ...(options.signal ? [options.signal] : [])]);
  if (!(await hasReachedHost(session, id, follow, signal))) return;

  let offset: number | undefined;
  for (;;) {
    try {
      const query = Object.entries({ follow, run, offset }).filter(([, value]) => value !== undefined);
      const path = `/launches/${parseId(id)}/log?${query.map((pair) => pair.join('=')).join('&')}`;
      const response = await askGateway(session, path, signal);
      offset = Number(response.headers[OFFSET_HEADER]);
      for await (const line of lines(response)) {
        offset += line.length + 1;
        yield* entryOf(line);
      }
      return;
    } catch (error) {
      signal.throwIfAborted();
      const failure =
        error instanceof LaunchFailure ? error : gatewayUnavailable(`The log was cut off: ${messageOf(error)}.`);
      // A gateway that has answered before, or a worker that has run here, is expected back.
      const isExpected = offset !== undefined || (!session.gateway.url && (await readWorkerState(session.home)));
      if (!follow || !isExpected || failure.code !== 'GATEWAY_UNAVAILABLE') throw failure;
    }
    await sleep(PAUSE_MS, undefined, { signal });
  }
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
function entryOf(line: Buffer): LogEntry[] {
  try {
    return [JSON.parse(line.toString()) as LogEntry];
  } catch {
    return [];
  }
}
