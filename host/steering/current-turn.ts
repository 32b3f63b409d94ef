// What the workflow does to a turn while its `awaitAgent` step is waiting. None of it is a step, and none is recorded:
// agentctl has the state, and each of its methods can be called again.
import { randomUUID } from 'node:crypto';
import type { QuestionChange } from '../../agentctl/protocol.ts';
import { questionSchema, type Question } from '../../contract/activity.ts';
import { mask } from '../../contract/mask.ts';
import { MAX_QUESTION_CHARACTERS, shorten } from '../../contract/text.ts';
import { openTurn } from '../agents/turn.ts';
import type { OpenRun } from '../context/run-context.ts';
import type { SupervisorClient } from '../processes/supervisor.ts';
import type { RunKey } from '../records/run-state.ts';
import type { RecordStore } from '../records/store.ts';
import { JOB_PREFIX, type Jobs } from '../runtime/jobs.ts';

export interface TurnDependencies {
  records: Pick<RecordStore, 'require'>;
  jobs: Pick<Jobs, 'join'>;
  openRun: OpenRun;
  secrets: () => string[];
}

export async function interruptTurn(dependencies: TurnDependencies, key: RunKey): Promise<void> {
  await withTurn(dependencies, key, (supervisor) => supervisor.endAgent());
}

export async function nextQuestion(
  dependencies: TurnDependencies,
  key: RunKey,
  known?: string,
): Promise<QuestionChange> {
  const change = await withTurn(dependencies, key, (supervisor) => supervisor.awaitQuestion({ known }));
  if (!change || change.hasEnded) return { hasEnded: true };
  return { question: change.question && forHistory(change.question, dependencies.secrets()) };
}

export async function answerQuestion(
  dependencies: TurnDependencies,
  key: RunKey,
  answer: { question: string; approved: boolean },
): Promise<void> {
  await withTurn(dependencies, key, (supervisor) => supervisor.answerQuestion(answer));
}

/** Does nothing once the run is closed. The work is a job of the run's steps, so closing the run ends it. */
function withTurn<T>(
  { records, jobs, openRun }: TurnDependencies,
  { id, runId }: RunKey,
  work: (supervisor: SupervisorClient) => Promise<T>,
): Promise<T | undefined> {
  return jobs.join(JOB_PREFIX.step(runId) + randomUUID(), async (signal) => {
    const run = openRun(await records.require(id), runId, { signal, defaultErrorCode: 'PROCESS_LOST' });
    return run.state.runRecord.isClosed ? undefined : work(openTurn(run).supervisor);
  });
}

/** A remote agentctl runs beside the launch's code, and does not know all of the worker's secrets. */
function forHistory(unchecked: unknown, secrets: string[]): Question {
  const { id, tool, input, isCut } = questionSchema.parse(unchecked);
  const masked = mask(input, secrets);
  const shown = shorten(masked, MAX_QUESTION_CHARACTERS);
  return {
    id,
    tool: shorten(mask(tool, secrets), 100),
    input: shown,
    ...((isCut ?? shown !== masked) && { isCut: true }),
  };
}
