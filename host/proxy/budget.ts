import type { Budget } from '../../contract/budget.ts';
import { commandLine } from '../../contract/command-line.ts';
import type { Config } from '../../contract/config.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import type { LaunchRequest } from '../../contract/request.ts';
import { isUsedUp, type Spend } from '../../proxy/ledger.ts';

/** The lower of the request's budget and the worker's, for each unit. */
export function budgetOf(config: Pick<Config, 'budget'>, request: Pick<LaunchRequest, 'budget'>): Budget {
  const lowest = (unit: keyof Budget) => {
    const limits = [config.budget?.[unit] ?? [], request.budget?.[unit] ?? []].flat();
    return limits.length > 0 ? Math.min(...limits) : undefined;
  };
  return { tokens: lowest('tokens'), usd: lowest('usd') };
}

/** Throws `BUDGET_EXCEEDED` if the launch has spent its budget. */
export function requireBudgetLeft(id: string, budget: Budget, spend: Spend): void {
  if (!isUsedUp(budget, spend)) return;
  const [amounts, flag] = isUsedUp({ tokens: budget.tokens }, spend)
    ? [`${spend.tokens} tokens, and its budget is ${String(budget.tokens)}`, '--budget-tokens']
    : [`$${spend.usd}, and its budget is $${String(budget.usd)}`, '--budget-usd'];
  throw new LaunchFailure('BUDGET_EXCEEDED', `The launch has spent ${amounts}.`, {
    hint: `Its work so far is in the snapshot. \`${commandLine('resume', id)}\` with a higher ${flag} continues.`,
  });
}
