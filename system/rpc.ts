import type { Duplex } from 'node:stream';
import { messageOf } from '../contract/failure.ts';
import { send } from './messages.ts';

interface RpcRequest {
  id: number;
  method: string;
  argument: unknown;
}

export type RpcResponse = { id: number; value: unknown } | { id: number; error: string };

/** Answers with `undefined` where the stream closes first. */
export type RpcCall = (method: string, argument: unknown) => Promise<RpcResponse | undefined>;

/** Questions and answers in both directions on one stream. Each message that arrives is to be given to `hear`. */
export function createRpc(stream: Duplex, methods: object): { call: RpcCall; onMessage: (message: object) => void } {
  const waiting = new Map<number, (answer?: RpcResponse) => void>();
  let lastId = 0;
  stream.on('close', () => {
    for (const settle of waiting.values()) settle();
  });

  async function answer({ id, method, argument }: RpcRequest): Promise<void> {
    try {
      const known = methods as Record<string, (argument: unknown) => unknown>;
      if (!Object.hasOwn(known, method)) throw new Error(`There is no method ${method}.`);
      send(stream, { id, value: await known[method]?.(argument) });
    } catch (error) {
      send(stream, { id, error: messageOf(error) });
    }
  }

  return {
    call: (method, argument) =>
      new Promise((resolve) => {
        if (stream.closed) resolve(undefined);
        waiting.set(++lastId, resolve);
        send(stream, { id: lastId, method, argument });
      }),
    onMessage(message) {
      if ('method' in message) {
        void answer(message as RpcRequest);
        return;
      }
      const { id } = message as RpcResponse;
      waiting.get(id)?.(message as RpcResponse);
      waiting.delete(id);
    },
  };
}
