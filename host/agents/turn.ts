// What differs between the turns of one run.
import { join } from 'node:path';
import { LaunchFailure } from '../../contract/failure.ts';
import { writeAtomically } from '../../system/machine.ts';
import type { RunContext } from '../context/run-context.ts';
import { agentDeadlineOf } from '../records/record.ts';
import type { RunState } from '../records/run-state.ts';
import { agentSupervisorIdOf, attemptOf, lastHeardTurnOf, previousTurnOf, turnOf } from '../records/turns.ts';
import { describeSyncs } from './briefing.ts';

/** The run, with the agentctl that has the agent's current turn. */
export function openTurn(run: Pick<RunContext, 'state' | 'reopen'>): RunContext {
  return run.reopen({ supervisorId: agentSupervisorIdOf(run.state) });
}

/** Why the agent has this turn: what failed its check, and what it was sent. Undefined if it has only its task. */
export function feedbackFor(state: RunState): string | undefined {
  const { message } = state.runRecord;
  const sent = message?.turn === turnOf(state.runRecord) ? message.text : undefined;
  return [describeFailedCheck(state), sent].filter((text) => text !== undefined).join('\n\n') || undefined;
}

/** The messages of earlier turns, for an agent that has lost its conversation. */
export function describeEarlierMessages({ runRecord }: RunState): string[] {
  const { turn, text = '', earlier = '' } = runRecord.message ?? {};
  const all = [earlier, turn === turnOf(runRecord) ? '' : text].filter(Boolean);
  return all.length > 0 ? ['In earlier turns you were also told this:', ...all, '---'] : [];
}

function describeFailedCheck({ runRecord, request }: RunState): string | undefined {
  const { failure, output = '' } = lastHeardTurnOf(runRecord)?.verdict ?? {};
  if (!failure) return undefined;
  const attempt = `This is attempt ${attemptOf(runRecord)} of ${request.check?.attempts ?? 1}.`;
  const details = failure.code === 'CHECK_FAILED' && output !== '' ? [`The end of its output:\n\n${output}`] : [];
  return [`Your work was not accepted. ${failure.message}`, ...details, `Fix the cause. ${attempt}`].join('\n\n');
}

/** Saves the feedback, or what a sync did, as a file for a plain command. Returns the variable that names it, if any. */
export async function saveFeedback({
  state,
  machine,
  supervisor,
}: Pick<RunContext, 'state' | 'machine' | 'supervisor'>) {
  const syncs = turnOf(state.runRecord) === 1 ? describeSyncs(state) : [];
  const text = [...syncs, feedbackFor(state)].filter(Boolean).join('\n\n');
  if (text === '') return { SLIPWAY_FEEDBACK: undefined };
  const path = join(supervisor.folder, 'feedback.txt');
  // After a crash, the agent may be reading it already.
  await writeAtomically(machine, path, `${text}\n`);
  return { SLIPWAY_FEEDBACK: path };
}

/** The duration that is left of `timeouts.agent`. Throws `AGENT_TIMEOUT` if none is. */
export function timeLeftFor({ runRecord, request }: RunState): string | undefined {
  const { agent: timeout } = request.timeouts;
  const deadline = agentDeadlineOf(runRecord, timeout);
  if (deadline === undefined || turnOf(runRecord) === 1) return timeout;
  const ms = Math.ceil(deadline - Date.now());
  if (ms > 0) return `${ms}ms`;
  const reason = previousTurnOf(runRecord)?.verdict?.failure ? 'The work failed its check' : 'A message was waiting';
  throw new LaunchFailure('AGENT_TIMEOUT', `${reason}, and the agent's ${timeout ?? ''} were used up.`, {
    hint: '--timeout (timeouts.agent) gives it longer. It covers all turns, and the checks between them.',
  });
}
