// Some agents count a resumed conversation from its start: Codex its tokens, and Claude Code and ACP agents its cost.
import type { Format } from '../../contract/agent-definition.ts';
import { roundDollars } from '../../contract/dollars.ts';
import type { AgentResult } from '../../contract/result.ts';

export type Reported = Pick<AgentResult, 'session' | 'usage' | 'costUsd'>;

/** What one turn has used. `before` is what the agent had last reported. */
export function ownUsage(now: Reported, before: Reported | undefined, format: Format | undefined): Reported {
  if (now.session === undefined || now.session !== before?.session) return now;
  // A total that has gone down was counted anew.
  const subtract = (total: number, earlier: number) => (total < earlier ? total : total - earlier);
  const hasCostTotal = (format === 'claude' || format === 'acp') && now.costUsd !== undefined;
  return {
    ...now,
    ...combine(now, { usage: format === 'codex' ? now.usage && before.usage : undefined }, subtract),
    ...combine({ costUsd: now.costUsd }, { costUsd: hasCostTotal ? before.costUsd : undefined }, subtract),
  };
}

export function addUsage(one: Reported, other: Reported = {}): Reported {
  return combine(one, other, (a, b) => a + b);
}

/** Combines the numbers that both have, and keeps those that only one has. */
function combine(one: Reported, other: Reported, operation: (a: number, b: number) => number): Reported {
  const [a, b] = [one.usage, other.usage];
  const usage =
    a && b
      ? {
          inputTokens: operation(a.inputTokens, b.inputTokens),
          cachedTokens: operation(a.cachedTokens, b.cachedTokens),
          outputTokens: operation(a.outputTokens, b.outputTokens),
        }
      : (a ?? b);
  const costUsd =
    one.costUsd === undefined || other.costUsd === undefined
      ? (one.costUsd ?? other.costUsd)
      : roundDollars(operation(one.costUsd, other.costUsd));
  return { ...(usage && { usage }), ...(costUsd !== undefined && { costUsd }) };
}
