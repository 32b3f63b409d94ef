import { EventEmitter, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { RpcCall } from '../../system/rpc.ts';
import { unlessAborted } from '../../system/promises.ts';
import type { Credential, Refusal, CredentialRequest } from '../protocol.ts';

export type Relay = ReturnType<typeof createRelay>;

/** How long it waits for a worker to ask which tokens are to be masked in the run's outputs. */
const KEEP_MS = 24 * 3_600_000;

/** Carries the helpers' questions to the worker. Each token that comes back joins `secrets`, to be masked. */
export function createRelay(secrets: string[], stayFor: (work: Promise<unknown>) => void) {
  const tokens = new Set<string>();
  const arrivals = new EventEmitter().setMaxListeners(0);
  let worker: RpcCall | undefined;
  let patienceMs = 0;

  async function askWorker(want: CredentialRequest): Promise<Credential | Refusal> {
    for (;;) {
      if (!worker) await once(arrivals, 'worker', { signal: AbortSignal.timeout(patienceMs) });
      const asked = worker;
      const answer = await asked?.('credential', want);
      if (answer) return 'error' in answer ? { refusal: answer.error } : (answer.value as Credential | Refusal);
      if (worker === asked) worker = undefined;
    }
  }

  return {
    setPatience(ms: number) {
      patienceMs = ms;
    },
    attach(ask: RpcCall) {
      worker = ask;
      arrivals.emit('worker');
    },
    handBack(): string[] {
      arrivals.emit('over');
      return [...tokens];
    },
    async credential(want: CredentialRequest): Promise<Credential | Refusal> {
      // A worker that is there but stands still is given up on too. It gives a source less time than this.
      const answer = await unlessAborted(askWorker(want), AbortSignal.timeout(patienceMs + 60_000)).catch(() => ({
        refusal: 'The worker is away, so no credential can be had. Try again when it is back.',
      }));
      if ('token' in answer && !tokens.has(answer.token)) {
        if (tokens.size === 0) stayFor(Promise.race([once(arrivals, 'over'), sleep(KEEP_MS)]));
        tokens.add(answer.token);
        secrets.push(answer.token, Buffer.from(`${answer.username}:${answer.token}`).toString('base64'));
      }
      return answer;
    },
  };
}
