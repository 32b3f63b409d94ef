import type { Config } from '../../contract/config.ts';
import type { ResultUpdate } from '../../contract/result.ts';
import { readLedger } from '../../proxy/ledger.ts';
import type { Home } from '../../system/home.ts';
import { unlessAborted } from '../../system/promises.ts';
import type { Link } from '../machines/link.ts';
import type { RunState } from '../records/run-state.ts';
import { budgetOf, requireBudgetLeft } from './budget.ts';
import type { Refusals } from './denied-hint.ts';
import { listsOf, profileOf } from './policy.ts';
import { ledgerOf, type Proxies } from './proxies.ts';

/** One run's use of its launch proxy. */
export interface RunProxy {
  /** Brings the proxy up to date with the record. Call this before anything on the machine needs the network. */
  update: (options?: { forScript: boolean }) => Promise<void>;
  /** Resolves once the budget is used up. */
  awaitBudget: (signal: AbortSignal) => Promise<void>;
  /** Refuses further model calls, and waits until those in flight have been counted. */
  endModelCalls: () => Promise<void>;
  /** Throws `BUDGET_EXCEEDED` if the calls so far have used up the budget. */
  requireBudgetLeft: () => void;
  /** The hosts that were refused in this run. */
  refusals: () => Refusals;
  /** The result's `spend` and `network`. */
  summary: () => ResultUpdate;
}

export interface RunProxyDependencies {
  config: Config;
  home: Home;
  proxies: Pick<Proxies, 'update' | 'endModelCalls'>;
}

/** Undefined if the run has no proxy on the machine that `link` leads to. */
export function openRunProxy(
  { config, home, proxies }: RunProxyDependencies,
  state: RunState,
  link: Link | undefined,
  signal: AbortSignal,
): RunProxy | undefined {
  if (!link || state.record.proxyPort === undefined) return undefined;
  const ledger = () => readLedger(ledgerOf(home, link));
  const denials = () => ledger().denials.filter(({ runId }) => runId === state.runId);
  return {
    async update(options) {
      await unlessAborted(proxies.update(link, options), signal);
    },
    async awaitBudget(until) {
      for (;;) {
        until.throwIfAborted();
        const { control } = await unlessAborted(proxies.update(link), until);
        if (await unlessAborted(control.call('awaitBudget', null), until)) return;
      }
    },
    endModelCalls: () => unlessAborted(proxies.endModelCalls(link, state.runRecord), signal),
    requireBudgetLeft() {
      requireBudgetLeft(state.id, budgetOf(config, state.request), ledger().spend);
    },
    refusals: () => ({
      launchId: state.id,
      denials: denials(),
      lists: listsOf(profileOf(config, state.record), state.request),
    }),
    summary() {
      const { tokens, usd, isUnpriced } = ledger().spend;
      const isPriced = !isUnpriced && Object.keys(config.prices).length > 0;
      return { spend: { tokens, ...(isPriced && { usd }) }, network: { denied: denials().map(({ host }) => host) } };
    },
  };
}
