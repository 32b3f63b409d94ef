import type { ClientRequest, IncomingMessage, ServerResponse } from 'node:http';
import type { Price } from '../../contract/budget.ts';
import { mask } from '../../contract/mask.ts';
import { readUpTo } from '../../system/files.ts';
import type { Ledger } from '../ledger.ts';
import type { RequestHead } from '../network/outbound.ts';
import { Refusal } from '../refusal.ts';
import type { Call } from './check.ts';
import { createMeter, spendOf } from './meter.ts';

export interface RelayOptions {
  send: (url: URL, head: RequestHead) => ClientRequest;
  ledger: Pick<Ledger, 'beginCall'>;
  price: Price | undefined;
  /** Ends the call. The client's leaving does not: the rest of the answer is still read, for its usage. */
  signal: AbortSignal;
}

const PASSED_HEADER = /^(?:content-type|retry-after.*|x-should-retry|(?:x-)?request-id|.*ratelimit.*)$/;
const MAX_SILENCE_MS = 10 * 60_000;
const MAX_ANSWER_BYTES = 64 * 1024 * 1024;
const MAX_ERROR_BYTES = 64 * 1024;
const NOTHING = { tokens: 0, usd: 0 };

/** Sends a call to the model's API, passes the answer to the client as it comes, and records the usage. */
export async function relayCall(call: Call, response: ServerResponse, options: RelayOptions): Promise<void> {
  const { send, ledger, price, signal } = options;
  const meter = call.api && createMeter(call.api, call.body.length);
  const spend = () => (meter ? spendOf(meter.usage(), price) : NOTHING);
  const entry = ledger.beginCall(spend());
  let request: ClientRequest | undefined;
  const abort = () => request?.destroy(new Error('The call was ended.'));
  // Once the request has been sent, the provider may bill it, unless it answers with an error.
  const progress = { isBilled: false };
  try {
    request = send(call.url, { method: 'POST', headers: call.headers });
    signal.addEventListener('abort', abort);
    request.setTimeout(MAX_SILENCE_MS, abort);
    request.end(call.body, () => (progress.isBilled = !request?.destroyed));
    const answer = await awaitAnswer(request);
    const { statusCode = 502 } = answer;
    const headers = Object.fromEntries(Object.entries(answer.headers).filter(([name]) => PASSED_HEADER.test(name)));
    progress.isBilled = statusCode < 300;
    if (statusCode >= 300 && statusCode < 400)
      throw new Refusal(502, "The model's API answered with a redirect, which is not followed.");
    if (statusCode >= 400) {
      // Some APIs repeat a key that they reject.
      const text = mask((await readUpTo(answer, MAX_ERROR_BYTES)).toString(), call.keys);
      response.writeHead(statusCode, headers).end(text);
      return;
    }
    response.writeHead(statusCode, headers).flushHeaders();
    let size = 0;
    for await (const chunk of answer as AsyncIterable<Buffer>) {
      if ((size += chunk.length) > MAX_ANSWER_BYTES) throw new Error('The answer is too large.');
      if (meter?.push(chunk)) entry.update(spend());
      // A client that does not read must not hold up the count, so its backpressure is ignored.
      response.write(chunk);
    }
    meter?.finish();
    entry.update(spend());
    response.end();
  } catch (error) {
    abort();
    throw error;
  } finally {
    signal.removeEventListener('abort', abort);
    try {
      entry.update(progress.isBilled ? spend() : NOTHING);
    } finally {
      entry.end();
    }
  }
}

function awaitAnswer(request: ClientRequest): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    request.on('response', resolve).on('error', reject);
    // After an upgrade, which nothing here asks for, Node closes the connection without an error.
    request.on('close', () => {
      reject(new Error("The model's API closed the connection without an answer."));
    });
  });
}
