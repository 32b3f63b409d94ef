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

interface ApiResponse {
  status: number;
  body: string;
  retryAfter?: string | null;
  socket?: WebSocket;
}

const CALL_TIMEOUT_MS = 120_000;
/** How many 5xx responses a call retries. */
const MAX_SERVER_ERRORS = 3;
const HANDSHAKE_TIMEOUT_MS = 30_000;

/** A client for Fly's Sprites API. The token is sent in a header, never in a URL. */
export function spritesApi({ tokenEnv, apiUrl = 'https://api.sprites.dev' }: SpritesProfile, context: DriverContext) {
  const base = `${apiUrl.replace(/(?:\/v1(?:\/sprites)?)?\/*$/, '')}/v1/sprites`;

  /** Sends a request, and retries after a 429 or 5xx. Throws unless it succeeds or its status is in `expected`. */
  async function sendWithRetry(
    attempt: (headers: Record<string, string>) => Promise<ApiResponse>,
    expected: number[],
    signal: AbortSignal,
  ) {
    const token = context.variable(tokenEnv)?.trim();
    if (!token) throw new Error(`The variable ${tokenEnv} is not set for the worker.`);
    for (let serverErrors = 0; ;) {
      const result = await attempt({ authorization: `Bearer ${token}` }).catch((error: unknown) => {
        signal.throwIfAborted();
        throw new Error(
          `${new URL(base).host} does not answer: ${mask(messageOf((error as Error).cause ?? error), [token])}`,
        );
      });
      const { status, body, retryAfter } = result;
      if (status < 300 || expected.includes(status)) return result;
      const subject = status === 401 || status === 403 ? `refused the token in ${tokenEnv}, with` : 'answered';
      const failure = new Error(`Sprites ${subject} ${status}: ${shorten(mask(reasonIn(body), [token]), 300)}`);
      if (status !== 429 && (status < 500 || ++serverErrors > MAX_SERVER_ERRORS)) throw failure;
      await sleep(retryDelayMs(retryAfter ?? /"retry_after_seconds":\s*(\d+)/.exec(body)?.[1]), undefined, {
        signal,
      }).catch(() => Promise.reject(failure));
    }
  }

  return {
    call(
      method: string,
      path: string,
      {
        body,
        expected = [],
        signal = AbortSignal.timeout(CALL_TIMEOUT_MS),
      }: { body?: object; expected?: number[]; signal?: AbortSignal } = {},
    ) {
      const attempt = async (headers: Record<string, string>) => {
        const jsonBody = body && {
          body: JSON.stringify(body),
          headers: { ...headers, 'content-type': 'application/json' },
        };
        const response = await fetch(base + path, { method, headers, signal, ...jsonBody });
        return {
          status: response.status,
          body: await response.text(),
          retryAfter: response.headers.get('retry-after'),
        };
      };
      return sendWithRetry(attempt, expected, signal);
    },

    /** Opens a WebSocket. It is returned paused, so that no frame arrives before the caller listens. */
    async connect(path: string): Promise<WebSocket> {
      const { WebSocket } = await import('ws');
      const attempt = async (headers: Record<string, string>): Promise<ApiResponse> => {
        const options = { headers, perMessageDeflate: false, handshakeTimeout: HANDSHAKE_TIMEOUT_MS };
        const socket = new WebSocket(base.replace(/^http/, 'ws') + path, options).on('error', () => undefined);
        socket.on('open', socket.pause.bind(socket));
        const refusal = once(socket, 'unexpected-response').then(async (args) => {
          const response = args[1] as IncomingMessage;
          const body = await text(response).finally(socket.terminate.bind(socket));
          return { status: response.statusCode ?? 500, body, retryAfter: response.headers['retry-after'] };
        });
        return Promise.race([once(socket, 'open').then(() => ({ status: 101, body: '', socket })), refusal]);
      };
      const { socket, status } = await sendWithRetry(attempt, [], AbortSignal.timeout(CALL_TIMEOUT_MS));
      if (!socket) throw new Error(`Sprites answered ${status}, and opened no WebSocket.`);
      return socket;
    },
  };
}

/** `Retry-After` is a number of seconds, or a date. */
function retryDelayMs(header: string | null | undefined): number {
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
