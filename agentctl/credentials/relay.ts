import { EventEmitter, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { RpcCall } from '../../system/rpc.ts';
import { unlessAborted } from '../../system/promises.ts';
import type { Credential, Refusal, CredentialRequest } from '../protocol.ts';

export type Relay = ReturnType<typeof createRelay>;

/**
 * How long agentctl stays alive for a worker to collect the issued tokens, which the worker must mask in the run's
 * outputs.
 */
const KEEP_TOKENS_MS = 24 * 3_600_000;

/**
 * Forwards the helpers' credential requests to the worker. Adds each token that it returns to `secrets`, so that the
 * token is masked.
 */
export function createRelay(secrets: string[], keepAliveUntil: (work: Promise<unknown>) => void) {
  const tokens = new Set<string>();
  const events = new EventEmitter().setMaxListeners(0);
  let worker: RpcCall | undefined;
  let workerWaitMs = 0;

  async function requestFromWorker(request: CredentialRequest): Promise<Credential | Refusal> {
    for (;;) {
      if (!worker) await once(events, 'worker', { signal: AbortSignal.timeout(workerWaitMs) });
      const calledWorker = worker;
      const response = await calledWorker?.('credential', request);
      if (response) return 'error' in response ? { refusal: response.error } : (response.value as Credential | Refusal);
      if (worker === calledWorker) worker = undefined;
    }
  }

  return {
    setWorkerWait(ms: number) {
      workerWaitMs = ms;
    },
    registerWorker(call: RpcCall) {
      worker = call;
      events.emit('worker');
    },
    listTokens: () => [...tokens],
    collectTokens(): string[] {
      events.emit('collected');
      return [...tokens];
    },
    async credential(request: CredentialRequest): Promise<Credential | Refusal> {
      // Also time out if a worker is connected but does not answer. The worker's own timeout for a credential source is
      // shorter.
      const response = await unlessAborted(
        requestFromWorker(request),
        AbortSignal.timeout(workerWaitMs + 60_000),
      ).catch(() => ({
        refusal: 'The worker is unreachable, so no credential is available. Try again when the worker is running.',
      }));
      if ('token' in response && !tokens.has(response.token)) {
        if (tokens.size === 0) keepAliveUntil(Promise.race([once(events, 'collected'), sleep(KEEP_TOKENS_MS)]));
        tokens.add(response.token);
        secrets.push(response.token, Buffer.from(`${response.username}:${response.token}`).toString('base64'));
      }
      return response;
    },
  };
}
