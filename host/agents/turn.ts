// What differs between the turns of one run.
import { join } from 'node:path';
import { LaunchFailure } from '../../contract/failure.ts';
import type { AgentResult } from '../../contract/result.ts';
import type { RunContext } from '../context/run-context.ts';
import { agentDeadlineOf } from '../records/record.ts';
import type { RunState } from '../records/run-state.ts';
import { agentSupervisorIdOf, previousTurnOf, turnOf } from '../records/turns.ts';
import { describeSyncs } from './briefing.ts';
import type { Agent } from './catalogue.ts';

/** The run, with the agentctl that has the agent's current turn. */
export function openTurn(run: Pick<RunContext, 'state' | 'reopen'>): RunContext {
  return run.reopen({ supervisorId: agentSupervisorIdOf(run.state) });
}

/** Why the agent is sent back. Undefined in the first turn. */
export function feedbackFor({ runRecord, request }: RunState): string | undefined {
  const { failure, output = '' } = previousTurnOf(runRecord)?.verdict ?? {};
  if (!failure) return undefined;
  const attempt = `This is attempt ${turnOf(runRecord)} of ${request.check?.attempts ?? 1}.`;
  const details = failure.code === 'CHECK_FAILED' && output !== '' ? [`The end of its output:\n\n${output}`] : [];
  return [`Your work was not accepted. ${failure.message}`, ...details, `Fix the cause. ${attempt}`].join('\n\n');
}

/** Saves the feedback, or what a sync did, as a file for a plain command. Returns the variable that names it, if any. */
export async function saveFeedback({
  state,
  machine,
  supervisor,
}: Pick<RunContext, 'state' | 'machine' | 'supervisor'>) {
  const text = feedbackFor(state) ?? describeSyncs(state).join('\n\n');
  if (text === '') return { SLIPWAY_FEEDBACK: undefined };
  const path = join(supervisor.folder, 'feedback.txt');
  // After a crash, the agent may be reading it already.
  await machine.write(`${path}.new`, `${text}\n`);
  await machine.move(`${path}.new`, path);
  return { SLIPWAY_FEEDBACK: path };
}

/** The duration that is left of `timeouts.agent`. Throws `AGENT_TIMEOUT` if none is. */
export function timeLeftFor({ runRecord, request }: RunState): string | undefined {
  const { agent: timeout } = request.timeouts;
  const deadline = agentDeadlineOf(runRecord, timeout);
  if (deadline === undefined || turnOf(runRecord) === 1) return timeout;
  const ms = Math.ceil(deadline - Date.now());
  if (ms > 0) return `${ms}ms`;
  throw new LaunchFailure(
    'AGENT_TIMEOUT',
    `The work failed its check, and the agent's ${timeout ?? ''} were used up.`,
    {
      hint: '--timeout (timeouts.agent) gives it longer. It covers all turns, and the checks between them.',
    },
  );
}

/** Adds the usage of the earlier turns to that of the last. Some agents count a resumed conversation from its start. */
export function withEarlierUsage(
  last: AgentResult,
  earlier: AgentResult | undefined,
  format: Agent['format'],
): AgentResult {
  if (!earlier) return last;
  const isResumed = last.session !== undefined && last.session === earlier.session;
  const sum = (now: number | undefined, before: number | undefined, isTotal: boolean) =>
    now === undefined || before === undefined || isTotal ? (now ?? before) : now + before;
  const tokens = (kind: keyof NonNullable<AgentResult['usage']>) =>
    sum(last.usage?.[kind], earlier.usage?.[kind], isResumed && format === 'codex') ?? 0;
  const usage = (last.usage ?? earlier.usage) && {
    inputTokens: tokens('inputTokens'),
    cachedTokens: tokens('cachedTokens'),
    outputTokens: tokens('outputTokens'),
  };
  const costUsd = sum(last.costUsd, earlier.costUsd, isResumed && (format === 'claude' || format === 'acp'));
  return { ...last, ...(usage && { usage }), ...(costUsd !== undefined && { costUsd }) };
}
