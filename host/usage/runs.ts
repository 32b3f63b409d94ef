import { roundDollars } from '../../contract/dollars.ts';
import type { ResultUpdate } from '../../contract/result.ts';
import { MAX_LISTED_RUNS, type RunSummary, type RunUsage } from '../../contract/run-summary.ts';
import { hasAgentStarted, type RunRecord } from '../records/record.ts';
import { ownUsage, type Reported } from './own-usage.ts';

/** The result's `startedAt`, `endedAt` and `runs`, as of the last of these runs. */
export function timesOf(runs: RunRecord[]): ResultUpdate {
  const summaries = summarizeRuns(runs);
  const { startedAt, endedAt } = summaries.at(-1) ?? {};
  return { startedAt, endedAt, runs: summaries.slice(-MAX_LISTED_RUNS) };
}

export function summarizeRuns(runs: RunRecord[]): RunSummary[] {
  return runs.map((run, index) => {
    const { steps, end } = run;
    const startedAt = Object.values(steps)[0]?.startedAt ?? end?.at ?? Date.now();
    return {
      run: index + 1,
      startedAt: new Date(startedAt).toISOString(),
      ...(end && { endedAt: new Date(end.at).toISOString() }),
      state: end?.result.state ?? 'running',
      ...(end?.result.failure && { code: end.result.failure.code }),
      usage: usageOf(run, runs.slice(0, index)),
    };
  });
}

/** What the agent last reported for a conversation, in any of these runs. */
export function lastReportedIn(runs: RunRecord[], session: string | undefined): Reported | undefined {
  return runs.map((run) => run.reported ?? run.end?.result.agent).findLast((it) => it?.session === session);
}

function usageOf(run: RunRecord, earlier: RunRecord[]): RunUsage {
  if (!run.end) return {};
  const { agent = {}, spend } = run.end.result;
  if (!hasAgentStarted(run) && !run.end.result.agent) return { tokens: 0, usd: 0 };
  const { name, acp } = run.request.agent;
  const format = acp ? 'acp' : name === 'claude' || name === 'codex' ? name : undefined;
  const { usage, costUsd } = run.reported ? agent : ownUsage(agent, lastReportedIn(earlier, agent.session), format);
  const partial = run.isUsagePartial && (usage ?? costUsd) !== undefined && { isPartial: true };

  // The launch proxy counts over all runs.
  const before = earlier.findLast(({ end }) => end?.result.spend)?.end?.result.spend ?? { tokens: 0, usd: 0 };
  if (spend && spend.tokens > before.tokens) {
    const tokens = spend.tokens - before.tokens;
    if (spend.usd !== undefined && before.usd !== undefined)
      return { tokens, usd: roundDollars(spend.usd - before.usd) };
    return { tokens, ...(costUsd !== undefined && { usd: costUsd, ...partial }) };
  }
  return {
    ...(usage && { tokens: usage.inputTokens + usage.outputTokens }),
    ...(costUsd !== undefined && { usd: costUsd }),
    ...partial,
  };
}
