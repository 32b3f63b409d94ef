// The SDK reads a launch's state from its workflow history instead of querying the workflow. That lets `status`, `wait`
// and `stop` work while no worker is running, and lets `slipway run` show each step as soon as it ends. The only
// exception is `Launch.started`, which first waits on a workflow update because that is faster.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Payload } from '@temporalio/client';
import type { ProtoFailure } from '@temporalio/common';
import type { History } from '@temporalio/common/proto-utils';
import proto from '@temporalio/proto';
import { isMapping } from '../contract/parse.ts';
import { unlessAborted } from '../system/promises.ts';
import { isOutage, type Session } from './session.ts';

export type HistoryEvent = NonNullable<History['events']>[number];

export interface RunRef {
  id: string;
  runId: string;
}

const OUTAGE_RETRY_MS = 500;
const PAUSED_POLL_MS = 1000;
const CLOSE_EVENT = proto.temporal.api.enums.v1.HistoryEventFilterType.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT;

/**
 * How to read the history of a run that is still open. `false` reads the events so far. `true` also waits for new
 * events until the run closes. `'closed'` waits for the run to close and then reads everything, which saves the server
 * a read for each new event.
 */
export type Follow = boolean | 'closed';

/** Yields a run's history events, one page at a time. While following, it retries through a Temporal outage. */
export async function* eventPages(session: Session, { id, runId }: RunRef, follow: Follow, callerSignal?: AbortSignal) {
  const { client } = session;
  const signal = AbortSignal.any([session.signal, ...(callerSignal ? [callerSignal] : [])]);
  let nextPageToken: Uint8Array | undefined;
  let isServerDown = false;
  let isAwaitingClose = follow === 'closed';
  let lastEvent: HistoryEvent | undefined;
  for (;;) {
    const request = {
      namespace: client.options.namespace,
      execution: { workflowId: id, runId },
      waitNewEvent: follow !== false,
      historyEventFilterType: isAwaitingClose ? CLOSE_EVENT : undefined,
      nextPageToken,
    };
    let page;
    try {
      page = await abortable(session, signal, () => client.workflowService.getWorkflowExecutionHistory(request));
    } catch (error) {
      signal.throwIfAborted();
      if (!follow || !isOutage(error)) throw error;
      if (!isServerDown)
        session.notify(
          'Temporal is unreachable. The launch is safe. Waiting for the server to come back (`slipway up`).',
        );
      isServerDown = true;
      await sleep(OUTAGE_RETRY_MS);
      continue;
    }
    isServerDown = false;
    const isLast = page.nextPageToken.length === 0;
    nextPageToken = isLast ? undefined : page.nextPageToken;
    if (isAwaitingClose) isAwaitingClose = !isLast;
    else {
      const events = (page.history?.events ?? []).filter(
        ({ eventId }) => Number(eventId) > Number(lastEvent?.eventId ?? 0),
      );
      lastEvent = events.at(-1) ?? lastEvent;
      yield events;
      if (!isLast) continue;
      if (!follow || isCloseEvent(lastEvent)) return;
      // The server also ends the history of a paused workflow. It is then read again, from its start.
      await unlessAborted(sleep(PAUSED_POLL_MS), signal);
    }
  }
}

function isCloseEvent(event: HistoryEvent = {}): boolean {
  return [
    event.workflowExecutionCompletedEventAttributes,
    event.workflowExecutionFailedEventAttributes,
    event.workflowExecutionCanceledEventAttributes,
    event.workflowExecutionTerminatedEventAttributes,
    event.workflowExecutionTimedOutEventAttributes,
    event.workflowExecutionContinuedAsNewEventAttributes,
  ].some(Boolean);
}

/** The first argument of a run's workflow. */
export async function readArgument(session: Session, run: RunRef): Promise<unknown> {
  for await (const [first] of eventPages(session, run, true))
    if (first) return firstPayload(session, first.workflowExecutionStartedEventAttributes?.input);
  return undefined;
}

/**
 * Makes a Temporal call that `signal` can abort. The call gets a separate signal, because Temporal's client never
 * removes its listener and would leak one on a long-lived signal.
 */
export async function abortable<T>({ client }: Session, signal: AbortSignal, call: () => Promise<T>): Promise<T> {
  const callController = new AbortController();
  try {
    return await unlessAborted(client.withAbortSignal(callController.signal, call), signal);
  } finally {
    if (signal.aborted) callController.abort();
  }
}

/** Decodes the first of a list of payloads with the client's data converter. Undefined if there is none. */
export async function firstPayload(
  { client }: Session,
  holder: { payloads?: Payload[] | null } | null | undefined,
): Promise<unknown> {
  const { payloadCodecs, payloadConverter } = client.options.loadedDataConverter;
  let payloads = holder?.payloads ?? [];
  if (payloads.length === 0) return undefined;
  // Codecs encode in the order of the list, so they decode in reverse.
  for (const codec of payloadCodecs.toReversed()) payloads = await codec.decode(payloads);
  return payloads[0] && payloadConverter.fromPayload(payloads[0]);
}

/** The first detail of an `ApplicationFailure`. Undefined for any other kind of failure. */
export function failureDetail(session: Session, failure: ProtoFailure | null | undefined): Promise<unknown> {
  return firstPayload(session, failure?.applicationFailureInfo?.details);
}

/** A failure's message. A worker that encrypts has moved the message into the `encodedAttributes` payload. */
export async function failureMessage(session: Session, failure: ProtoFailure | null | undefined): Promise<string> {
  const encoded = failure?.encodedAttributes;
  const attributes = encoded && (await firstPayload(session, { payloads: [encoded] }));
  return isMapping(attributes) && typeof attributes.message === 'string'
    ? attributes.message
    : (failure?.message ?? '');
}
