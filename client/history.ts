import { setTimeout as sleep } from 'node:timers/promises';
import type { Payload } from '@temporalio/client';
import {
  decodeArrayFromPayloads,
  decodeOptionalFailureToOptionalError,
} from '@temporalio/common/internal/internal-non-workflow';
import type { History } from '@temporalio/common/proto-utils';
import { unlessAborted } from '../system/promises.ts';
import { isOutage, type Session } from './session.ts';

export type HistoryEvent = NonNullable<History['events']>[number];

export interface RunRef {
  id: string;
  runId: string;
}

const OUTAGE_PAUSE_MS = 500;

/** A run's events, a page at a time. With `follow` it waits for new ones until the run closes, also through an outage. */
export async function* eventPages(session: Session, { id, runId }: RunRef, follow: boolean, stop?: AbortSignal) {
  const { client } = session;
  const signal = AbortSignal.any([session.signal, ...(stop ? [stop] : [])]);
  let nextPageToken: Uint8Array | undefined;
  let isAway = false;
  for (;;) {
    const request = {
      namespace: client.options.namespace,
      execution: { workflowId: id, runId },
      waitNewEvent: follow,
      nextPageToken,
    };
    let page;
    try {
      page = await abortable(session, signal, () => client.workflowService.getWorkflowExecutionHistory(request));
    } catch (error) {
      signal.throwIfAborted();
      if (!follow || !isOutage(error)) throw error;
      if (!isAway)
        session.notify('Temporal is away. The launch is safe, and this goes on when it returns (`slipway up`).');
      isAway = true;
      await sleep(OUTAGE_PAUSE_MS);
      continue;
    }
    isAway = false;
    yield page.history?.events ?? [];
    if (page.nextPageToken.length === 0) return;
    nextPageToken = page.nextPageToken;
  }
}

/** Gives the call a signal of its own, since Temporal's client never takes its listener off one. */
export async function abortable<T>({ client }: Session, signal: AbortSignal, call: () => Promise<T>): Promise<T> {
  const own = new AbortController();
  try {
    return await unlessAborted(client.withAbortSignal(own.signal, call), signal);
  } finally {
    if (signal.aborted) own.abort();
  }
}

export async function firstPayload(session: Session, holder: { payloads?: Payload[] | null } | null | undefined) {
  return (await decodeArrayFromPayloads(session.client.options.loadedDataConverter, holder?.payloads))[0];
}

type EncodedFailure = Parameters<typeof decodeOptionalFailureToOptionalError>[1];

export function decodeFailure(session: Session, failure: EncodedFailure) {
  return decodeOptionalFailureToOptionalError(session.client.options.loadedDataConverter, failure);
}
