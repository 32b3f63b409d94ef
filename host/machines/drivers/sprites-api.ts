import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { WebSocket } from 'ws';
import { messageOf } from '../../../contract/failure.ts';
import { mask } from '../../../contract/mask.ts';
import type { SpritesProfile } from '../../../contract/profile.ts';
import { shorten } from '../../../contract/text.ts';
import type { DriverContext } from './driver.ts';

interface Answer {
  status: number;
  body: string;
  retryAfter?: string | null;
  socket?: WebSocket;
}

const CALL_MS = 120_000;
/** Answers of 5xx that a call sits through. */
const MOST_FAULTS = 3;
const HANDSHAKE_MS = 30_000;

/** Fly's Sprites API. The token travels in a header, and never in an address. */
export function spritesApi({ tokenEnv, apiUrl = 'https://api.sprites.dev' }: SpritesProfile, context: DriverContext) {
  const base = `${apiUrl.replace(/(?:\/v1(?:\/sprites)?)?\/*$/, '')}/v1/sprites`;

  /** Makes a call until it is not told to wait, and throws unless it succeeds or has a status in `expected`. */
  async function persist(
    attempt: (headers: Record<string, string>) => Promise<Answer>,
    expected: number[],
    signal: AbortSignal,
  ) {
    const token = context.variable(tokenEnv)?.trim();
    if (!token) throw new Error(`The variable ${tokenEnv} is not set for the worker.`);
    for (let faults = 0; ;) {
      const answer = await attempt({ authorization: `Bearer ${token}` }).catch((error: unknown) => {
        signal.throwIfAborted();
        throw new Error(
          `${new URL(base).host} does not answer: ${mask(messageOf((error as Error).cause ?? error), [token])}`,
        );
      });
      const { status, body, retryAfter } = answer;
      if (status < 300 || expected.includes(status)) return answer;
      const subject = status === 401 || status === 403 ? `refused the token in ${tokenEnv}, with` : 'answered';
      const failure = new Error(`Sprites ${subject} ${status}: ${shorten(mask(reasonIn(body), [token]), 300)}`);
      if (status !== 429 && (status < 500 || ++faults > MOST_FAULTS)) throw failure;
      await sleep(waitOf(retryAfter ?? /"retry_after_seconds":\s*(\d+)/.exec(body)?.[1]), undefined, { signal }).catch(
        () => Promise.reject(failure),
      );
    }
  }

  return {
    call(
      method: string,
      path: string,
      {
        body,
        expected = [],
        signal = AbortSignal.timeout(CALL_MS),
      }: { body?: object; expected?: number[]; signal?: AbortSignal } = {},
    ) {
      const attempt = async (headers: Record<string, string>) => {
        const sent = body && {
          body: JSON.stringify(body),
          headers: { ...headers, 'content-type': 'application/json' },
        };
        const response = await fetch(base + path, { method, headers, signal, ...sent });
        return {
          status: response.status,
          body: await response.text(),
          retryAfter: response.headers.get('retry-after'),
        };
      };
      return persist(attempt, expected, signal);
    },

    /** The socket is paused, so that no frame comes before its reader. */
    async connect(path: string): Promise<WebSocket> {
      const { WebSocket } = await import('ws');
      const attempt = async (headers: Record<string, string>): Promise<Answer> => {
        const options = { headers, perMessageDeflate: false, handshakeTimeout: HANDSHAKE_MS };
        const socket = new WebSocket(base.replace(/^http/, 'ws') + path, options).on('error', () => undefined);
        socket.on('open', socket.pause.bind(socket));
        const refusal = once(socket, 'unexpected-response').then(async (args) => {
          const response = args[1] as IncomingMessage;
          const body = await text(response).finally(socket.terminate.bind(socket));
          return { status: response.statusCode ?? 500, body, retryAfter: response.headers['retry-after'] };
        });
        return Promise.race([once(socket, 'open').then(() => ({ status: 101, body: '', socket })), refusal]);
      };
      const { socket, status } = await persist(attempt, [], AbortSignal.timeout(CALL_MS));
      if (!socket) throw new Error(`Sprites answered ${status}, and opened no WebSocket.`);
      return socket;
    },
  };
}

/** `Retry-After` is a number of seconds, or a date. */
function waitOf(header: string | null | undefined): number {
  const ms = /^\d+$/.test(header ?? '') ? Number(header) * 1000 : Date.parse(header ?? '') - Date.now();
  return Math.min(Math.max(ms || 0, 1000), 2 ** 31 - 1);
}

/** An error's body need not be JSON. */
function reasonIn(body: string): string {
  try {
    const { message, error } = JSON.parse(body) as { message?: string; error?: string };
    return [error, message].filter(Boolean).join(': ');
  } catch {
    return body.replace(/\s+/g, ' ').trim();
  }
}
