import type { UsageOptions, UsageTotals } from '../../client/index.ts';
import { firstFew, printable } from '../../contract/text.ts';
import { withSlipway, type Context } from '../context/context.ts';
import { formatAmount, formatCount, formatDollars, formatSpan } from '../io/amounts.ts';
import { describeWarning, table } from '../io/format.ts';

export default async function usage(context: Context, { since, by }: UsageOptions): Promise<void> {
  const { output } = context;
  const report = await withSlipway(context, (slipway) => slipway.usage({ since, by }));
  const { groups, total, hosts, warnings } = report;
  const rows = [
    [by?.replace(/^label:/, '').toUpperCase() ?? 'REPO', 'LAUNCHES', 'RUNS', 'TIME', 'TOKENS', 'COST'],
    ...groups.map((group) => [group.key ?? '(none)', ...cellsOf(group)]),
    ['total', ...cellsOf(total)],
  ];
  const { tokens, usd, runs } = total;
  const unknown = `Of ${runs} runs, the tokens of ${tokens.unknownRuns} and the cost of ${usd.unknownRuns} are unknown or incomplete.`;
  const lines = [
    ...(runs === 0 ? ['No runs.'] : table(rows)),
    ...(tokens.unknownRuns + usd.unknownRuns > 0 ? [unknown] : []),
    `Hosts counted: ${printable(firstFew(hosts))}.`,
  ];
  output.report(report, lines.join('\n'));
  for (const warning of warnings) output.note(describeWarning(warning, output.paint));
}

function cellsOf({ launches, runs, ms, tokens, usd }: UsageTotals): string[] {
  return [
    formatCount(launches),
    formatCount(runs),
    formatSpan(ms),
    formatAmount(tokens, formatCount),
    formatAmount(usd, formatDollars),
  ];
}
