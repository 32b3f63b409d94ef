import { EventEmitter, once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Budget } from '../../contract/budget.ts';
import { shorten } from '../../contract/text.ts';
import { unlessAborted } from '../../system/promises.ts';
import { hasLimit, isUsedUp, type Ledger } from '../ledger.ts';
import { createUpstreamClient } from '../network/outbound.ts';
import type { ModelAccess, Policy } from '../protocol.ts';
import { Refusal } from '../refusal.ts';
import { checkBody, checkHead } from './check.ts';
import { findPrice } from './meter.ts';
import { relayCall } from './relay.ts';

/** A call's cost is known only at its end, so a budget can be overshot by as many calls as are in flight. */
const MAX_IN_FLIGHT = { withBudget: 4, withoutBudget: 16 };

/** Admits the agent's model calls: while the agent runs, within its budget, and a few at a time. */
export function createModelCalls(policy: () => Policy, ledger: Ledger) {
  const send = createUpstreamClient();
  const inFlight = new Set<AbortController>();
  /** Emits `change` when a call has ended, and when the policy has changed. */
  const events = new EventEmitter().setMaxListeners(0);
  /** It is kept after the model has closed, so that an agent that is being ended for it is told the real reason. */
  let budget: Budget = {};

  function requireAccess(): ModelAccess {
    const { models } = policy();
    if (isUsedUp(budget, ledger.spend())) throw new Refusal(402, "The launch's budget is used up.");
    if (!models || Date.now() > (models.until ?? Infinity))
      throw new Refusal(403, 'A model can be called only while the agent runs.');
    return models;
  }

  function maxInFlight(): number {
    return hasLimit(requireAccess().budget) ? MAX_IN_FLIGHT.withBudget : MAX_IN_FLIGHT.withoutBudget;
  }

  function abortAll(): void {
    for (const controller of inFlight) controller.abort();
  }

  return {
    async handle(url: URL, request: IncomingMessage, response: ServerResponse): Promise<void> {
      const head = checkHead(requireAccess().routes, url, request);
      const clientGone = new AbortController();
      response.on('close', clientGone.abort.bind(clientGone));
      // The body is read only afterwards, so that waiting calls take no memory.
      while (inFlight.size >= maxInFlight()) await once(events, 'change', { signal: clientGone.signal });
      const controller = new AbortController();
      inFlight.add(controller);
      controller.signal.addEventListener('abort', () => request.socket.destroy());
      try {
        const call = await unlessAborted(checkBody(head, request), controller.signal);
        const { prices } = requireAccess();
        const price = findPrice(prices, call.model);
        if (call.api && !price && budget.usd !== undefined) {
          const model = JSON.stringify(shorten(call.model, 100));
          throw new Refusal(
            400,
            `The launch has a budget in dollars, and the worker's \`prices\` lack the model ${model}. Add it there.`,
          );
        }
        await relayCall(call, response, { send, ledger, price, signal: controller.signal });
      } finally {
        inFlight.delete(controller);
        events.emit('change');
      }
    },

    async awaitBudget(): Promise<void> {
      while (!isUsedUp(policy().models?.budget ?? {}, ledger.spend())) await once(events, 'change');
    },

    /** If the policy allows no more calls, waits for those in flight, and ends them after the grace time. */
    async enforce(): Promise<void> {
      budget = policy().models?.budget ?? budget;
      events.emit('change');
      const timer = setTimeout(abortAll, policy().graceMs);
      while (!policy().models && inFlight.size > 0) await once(events, 'change');
      clearTimeout(timer);
    },
  };
}
