import type { Exit } from '../../agentctl/protocol.ts';
import type { Config } from '../../contract/config.ts';
import { agentResultSchema, type AgentResult } from '../../contract/result.ts';
import { firstFew, printable } from '../../contract/text.ts';
import type { RunContext } from '../context/run-context.ts';
import type { RunRecord } from '../records/record.ts';
import type { Turn } from '../records/turns.ts';
import { addUsage, ownUsage } from '../usage/own-usage.ts';
import { lastReportedIn } from '../usage/runs.ts';
import { catalogueOf, speaksAcp } from './catalogue.ts';
import { NEW_CONVERSATION } from './outcome.ts';

/** How the agent ended, with the usage of all turns so far, and what the run's record must keep of that. */
export type TurnEnd = { agent?: AgentResult } & Pick<RunRecord, 'reported' | 'isUsagePartial'>;

/** Reads the exit of the first turn whose end is not recorded yet, and adds its warnings to the report. */
export function readTurnEnd(
  config: Config,
  { state, report }: Pick<RunContext, 'state' | 'report'>,
  exit: Exit | undefined,
): TurnEnd {
  const { request, record, runRecord } = state;
  const { name } = request.agent;
  const earlier = runRecord.turns?.at(-1)?.agent;
  if (exit?.kind !== 'exited') {
    const isUsagePartial = runRecord.isUsagePartial ?? (exit?.kind === 'lost' || undefined);
    return { agent: earlier, reported: runRecord.reported, isUsagePartial };
  }

  const { exitCode, signal, report: agentReport } = exit;
  const last = agentResultSchema.parse({ name, exitCode, signal, ...agentReport });
  if (agentReport?.isAnew) report.warn(NEW_CONVERSATION);
  const sandboxWarning = /sandbox disabled.*/i.exec(agentReport?.complaint ?? '')?.[0];
  if (sandboxWarning) report.warn(printable(sandboxWarning));
  const denied = last.denied?.map(({ tool, input }) => `${tool} ${input}`.trim());
  if (denied) report.warn(`The agent was denied: ${firstFew(denied, 3)}.`);

  // A turn that is interrupted before its model has responded reports no session, and is still in the earlier one.
  const session = last.session ?? (agentReport?.isAnew ? undefined : earlier?.session);
  const counted = session ?? (agentReport?.isAnew ? undefined : runRecord.resumedSession);
  const before = counted === undefined ? undefined : lastReportedIn(record.runs, counted);
  const definition = catalogueOf(config).get(name ?? '') ?? { command: [] };
  const format = speaksAcp(definition, request.agent) ? 'acp' : definition.format;
  const own = ownUsage({ ...last, session: counted }, before, format);
  const isCutOff = agentReport !== undefined && !agentReport.isFinished && !agentReport.error;
  return {
    agent: { ...last, ...(session !== undefined && { session }), ...addUsage(own, earlier) },
    reported: { session: counted, usage: last.usage ?? before?.usage, costUsd: last.costUsd ?? before?.costUsd },
    isUsagePartial: runRecord.isUsagePartial ?? (isCutOff || undefined),
  };
}

/** Appends a turn to the run's record. `details` is what else is known of it. */
export function recordTurn(runRecord: RunRecord, { agent, ...usage }: TurnEnd, details: Turn): void {
  for (const turn of runRecord.turns ?? []) delete turn.agent;
  (runRecord.turns ??= []).push({ ...details, agent });
  Object.assign(runRecord, usage);
}
