import type { Config } from '../../contract/config.ts';
import { readTurnEnd, recordTurn } from '../agents/turn-end.ts';
import type { RunContext } from '../context/run-context.ts';
import { MAX_EARLIER_TASK_CHARACTERS } from '../records/archive.ts';
import { agentSupervisorIdOf, openTurnOf, turnOf } from '../records/turns.ts';

/** Saves the message that the current turn begins with. */
export async function recordMessage({ state }: Pick<RunContext, 'state'>, text: string): Promise<void> {
  await state.update((_, runRecord) => {
    const [turn, { message: last }] = [turnOf(runRecord), runRecord];
    if (last?.turn === turn) return;
    const earlier = [last?.earlier, last?.text].filter(Boolean).join('\n\n').slice(-MAX_EARLIER_TASK_CHARACTERS);
    runRecord.message = { turn, text, earlier };
  });
}

/** Ends the previous turn, unless its check has done that. From here on, closing the run needs a new snapshot. */
export async function beginLaterTurn(config: Config, run: RunContext): Promise<void> {
  const { state } = run;
  const previous = turnOf(state.runRecord) - 1;
  const end = openTurnOf(state.runRecord) === previous && (await endUncheckedTurn(config, run, previous));
  await state.update((record, runRecord) => {
    if (end) recordTurn(runRecord, end);
    if (record.snapshot) record.snapshot.runId = '';
    delete runRecord.saved;
  });
}

async function endUncheckedTurn(config: Config, run: RunContext, turn: number) {
  const supervisorId = agentSupervisorIdOf(run.state, turn);
  const { supervisor } = run.reopen({ supervisorId });
  // The run's own agentctl also has the processes of setup.
  const { exits, survivors } = await (supervisorId === run.state.runId ? supervisor.endAgent() : supervisor.stop());
  if (survivors.length > 0) run.report.warn(`These processes could not be ended: ${survivors.join(', ')}.`);
  return readTurnEnd(config, run, exits.agent);
}
