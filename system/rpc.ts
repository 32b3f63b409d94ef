import type { Duplex } from 'node:stream';
import { messageOf } from '../contract/failure.ts';
import { send } from './messages.ts';

interface RpcRequest {
  id: number;
  method: string;
  argument: unknown;
}

export type RpcResponse = { id: number; value: unknown } | { id: number; error: string };

/** Calls a method of the peer. Resolves with `undefined` if the stream closes before the response arrives. */
export type RpcCall = (method: string, argument: unknown) => Promise<RpcResponse | undefined>;

/**
 * Remote procedure calls in both directions over one stream. The caller must pass each message that arrives to
 * `onMessage`.
 */
export function createRpc(stream: Duplex, methods: object): { call: RpcCall; onMessage: (message: object) => void } {
  const pending = new Map<number, (answer?: RpcResponse) => void>();
  let lastId = 0;
  // `stream.closed` is set before the event. A caller that reconnects must not be told before its own listener has run.
  let isClosed = stream.closed;
  stream.on('close', () => {
    isClosed = true;
    for (const settle of pending.values()) settle();
  });

  async function answer({ id, method, argument }: RpcRequest): Promise<void> {
    try {
      const handlers = methods as Record<string, (argument: unknown) => unknown>;
      if (!Object.hasOwn(handlers, method)) throw new Error(`There is no method ${method}.`);
      send(stream, { id, value: await handlers[method]?.(argument) });
    } catch (error) {
      send(stream, { id, error: messageOf(error) });
    }
  }

  return {
    call: (method, argument) =>
      new Promise((resolve) => {
        if (isClosed) resolve(undefined);
        pending.set(++lastId, resolve);
        send(stream, { id: lastId, method, argument });
      }),
    onMessage(message) {
      if ('method' in message) {
        void answer(message as RpcRequest);
        return;
      }
      const { id } = message as RpcResponse;
      pending.get(id)?.(message as RpcResponse);
      pending.delete(id);
    },
  };
}
