import type { Config } from '../../contract/config.ts';
import { readTurnEnd, recordTurn } from '../agents/turn-end.ts';
import type { RunContext } from '../context/run-context.ts';
import type { TokenSources } from '../credentials/sources.ts';
import { MAX_EARLIER_TASK_CHARACTERS } from '../records/archive.ts';
import { agentSupervisorIdOf, openTurnOf, previousTurnOf, turnOf } from '../records/turns.ts';
import { warnOfSurvivors } from '../runtime/report.ts';

interface NextTurnDependencies {
  config: Config;
  tokens: Pick<TokenSources, 'addMaskedToken'>;
}

/** Saves the message that the current turn begins with. */
export async function recordMessage({ state }: Pick<RunContext, 'state'>, text: string): Promise<void> {
  await state.update((_, runRecord) => {
    const [turn, { message: last }] = [turnOf(runRecord), runRecord];
    if (last?.turn === turn) return;
    const join = (...texts: (string | undefined)[]) => texts.filter(Boolean).join('\n\n');
    const isRepeated = last?.turn === turn - 1 && previousTurnOf(runRecord)?.isUnheard;
    runRecord.message = isRepeated
      ? { ...last, turn, text: join(last.text, text) }
      : { turn, text, earlier: join(last?.earlier, last?.text).slice(-MAX_EARLIER_TASK_CHARACTERS) };
  });
}

/** Ends the previous turn, unless its check has done that. From here on, closing the run needs a new snapshot. */
export async function beginLaterTurn(dependencies: NextTurnDependencies, run: RunContext): Promise<void> {
  const { state } = run;
  const previous = turnOf(state.runRecord) - 1;
  const ended = openTurnOf(state.runRecord) === previous && (await endUncheckedTurn(dependencies, run, previous));
  await state.update((record, runRecord) => {
    if (ended) recordTurn(runRecord, ended.end, { isUnheard: ended.isUnheard });
    if (record.snapshot) record.snapshot.runId = '';
    delete runRecord.saved;
  });
}

async function endUncheckedTurn({ config, tokens: known }: NextTurnDependencies, run: RunContext, turn: number) {
  const supervisorId = agentSupervisorIdOf(run.state, turn);
  const { supervisor } = run.reopen({ supervisorId });
  // The run's own agentctl also has the processes of setup.
  const { exits, survivors, tokens } = await (supervisorId === run.state.runId
    ? supervisor.endAgent()
    : supervisor.stop());
  // An earlier worker may have issued these, and the run's last snapshot must be checked for them.
  for (const token of tokens) known.addMaskedToken(token);
  warnOfSurvivors(run.report, survivors);
  const { endedFor, report } = exits.agent?.kind === 'exited' ? exits.agent : {};
  const isUnheard = endedFor === 'interruption' && report !== undefined && report.session === undefined;
  return { end: readTurnEnd(config, run, exits.agent), isUnheard };
}
