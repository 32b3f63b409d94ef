// A launch's model calls and refused hosts, as a file of JSON lines. The proxy appends to it. Its successor and the
// worker read it.
import { appendFileSync, readFileSync } from 'node:fs';
import type { Budget } from '../contract/budget.ts';
import { roundDollars } from '../contract/dollars.ts';
import { errorCode } from '../system/files.ts';

export interface Spend {
  tokens: number;
  /** The cost of the calls whose model has a price. */
  usd: number;
  /** Whether a call's model had no price, so that `usd` is too low. */
  isUnpriced?: boolean;
}

export interface Denial {
  runId: string;
  host: string;
  /** The entries of `network.allow` that would let the connection through. */
  needs: string[];
}

/** A call has an entry from before it is sent, and a later entry for the same call replaces the earlier one. */
type Entry = ({ call: number } & Spend) | Denial;

export type Ledger = ReturnType<typeof openLedger>;

const MAX_DENIALS_PER_RUN = 50;

export function readLedger(path: string): { spend: Spend; denials: Denial[]; lastCall: number } {
  const calls = new Map<number, Spend>();
  const denials = [];
  let lastCall = 0;
  for (const entry of readEntries(path)) {
    if ('call' in entry) {
      calls.set(entry.call, entry);
      lastCall = Math.max(lastCall, entry.call);
    } else denials.push(entry);
  }
  return { spend: [...calls.values()].reduce(addSpend, { tokens: 0, usd: 0 }), denials, lastCall };
}

export function hasLimit({ tokens, usd }: Budget = {}): boolean {
  return (tokens ?? usd) !== undefined;
}

export function isUsedUp(budget: Budget, { tokens, usd }: Spend): boolean {
  return tokens >= (budget.tokens ?? Infinity) || usd >= (budget.usd ?? Infinity);
}

export function openLedger(path: string) {
  const earlier = readLedger(path);
  const { denials } = earlier;
  let { spend, lastCall } = earlier;
  // The newline comes first, so that a line which a full disk cut short does not spoil the next.
  const append = (entry: Entry) => {
    appendFileSync(path, `\n${JSON.stringify(entry)}`, { mode: 0o600 });
  };

  return {
    /** The spend of the calls that have ended. */
    spend: () => spend,
    /** Records a call with an estimate, which stands if the proxy dies. Throws if that cannot be written. */
    beginCall(estimate: Spend) {
      const call = ++lastCall;
      let latest = estimate;
      append({ call, ...estimate });
      return {
        update(known: Spend) {
          if (JSON.stringify(known) === JSON.stringify(latest)) return;
          latest = known;
          append({ call, ...known });
        },
        end() {
          spend = addSpend(spend, latest);
        },
      };
    },
    deny(denial: Denial): void {
      const ofRun = denials.filter(({ runId }) => runId === denial.runId);
      if (ofRun.length >= MAX_DENIALS_PER_RUN || ofRun.some(({ host }) => host === denial.host)) return;
      append(denial);
      denials.push(denial);
    },
  };
}

function addSpend(one: Spend, other: Spend): Spend {
  return {
    tokens: one.tokens + other.tokens,
    usd: roundDollars(one.usd + other.usd),
    isUnpriced: one.isUnpriced ?? other.isUnpriced,
  };
}

function readEntries(path: string): Entry[] {
  let text = '';
  try {
    text = readFileSync(path, 'utf8');
  } catch (error) {
    if (errorCode(error) !== 'ENOENT') throw error;
  }
  // An entry has no inner object, so a line is whole if it ends in a brace.
  return text.split('\n').flatMap((line) => (line.endsWith('}') ? [JSON.parse(line) as Entry] : []));
}
