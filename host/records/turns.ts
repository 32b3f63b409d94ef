// A run has one or more turns of its agent. Each check and each turn has an agentctl of its own, so that it starts once,
// and so that all of its processes can be ended while those of setup go on. Only the first turn of a run whose work is
// not checked uses the run's own agentctl, which saves a plain launch the start of a second one.
import * as z from 'zod';
import { isChecked, type RequestChanges } from '../../contract/request.ts';
import { agentResultSchema } from '../../contract/result.ts';
import { countTurns, type StepName } from '../../contract/steps.ts';

const endedTurnSchema = z.object({
  /** How the agent ended, with the usage of all turns so far. Only the latest turn keeps this field. */
  agent: agentResultSchema.optional(),
  /** Whether it was interrupted before the model responded. The next turn then repeats what this one was told. */
  isUnheard: z.boolean().optional(),
});

/** What is known of a turn once its snapshot has been taken. */
const checkedTurnSchema = endedTurnSchema.extend({
  tree: z.string(),
  /** A hash of that tree and of the required files, which may be ignored ones. */
  digest: z.string(),
  /** Why required files are invalid. */
  problems: z.array(z.string()),
  /** Present once the check has ended, and the files that it changed have been put back. */
  verdict: z
    .object({
      /** Absent if the work passed. */
      failure: z.object({ code: z.enum(['CHECK_FAILED', 'OUTPUT_INVALID']), message: z.string() }).optional(),
      output: z.string(),
    })
    .optional(),
});

/** A turn is not checked if a message was waiting when it ended. */
export const turnSchema = z.union([checkedTurnSchema, endedTurnSchema]);

export type CheckedTurn = z.infer<typeof checkedTurnSchema>;
export type Turn = z.infer<typeof turnSchema>;

interface RunWithTurns {
  id: string;
  steps: Record<string, { name: StepName }>;
  turns?: Turn[];
}

/** The number of the turn that has begun last, from 1. It is 0 before the first. */
export function turnOf({ steps }: RunWithTurns): number {
  return countTurns(Object.values(steps));
}

/** The number of the first turn that has begun and whose end is not recorded. */
export function openTurnOf(run: RunWithTurns): number | undefined {
  const next = (run.turns?.length ?? 0) + 1;
  return next <= turnOf(run) ? next : undefined;
}

/** The turn before the current one. */
export function previousTurnOf(run: RunWithTurns): (Turn & Partial<CheckedTurn>) | undefined {
  return run.turns?.[turnOf(run) - 2];
}

/** The last turn before the current one whose prompt has reached the agent. */
export function lastHeardTurnOf(run: RunWithTurns): (Turn & Partial<CheckedTurn>) | undefined {
  return run.turns?.slice(0, turnOf(run) - 1).findLast(({ isUnheard }) => !isUnheard);
}

/** The current turn, once its snapshot has been taken. */
export function checkedTurnOf(run: RunWithTurns): CheckedTurn | undefined {
  const turn = run.turns?.[turnOf(run) - 1];
  return turn && 'tree' in turn ? turn : undefined;
}

/** The turns before the current one that were checked. */
export function earlierChecksOf(run: RunWithTurns): CheckedTurn[] {
  return (run.turns ?? []).slice(0, turnOf(run) - 1).filter((turn) => 'tree' in turn);
}

/** Which of `check.attempts` the current turn is. Only a failed check uses one up. */
export function attemptOf(run: RunWithTurns): number {
  return 1 + earlierChecksOf(run).filter(({ verdict }) => verdict?.failure).length;
}

export function agentSupervisorIdOf(
  { runRecord, request }: { runRecord: RunWithTurns; request: RequestChanges },
  turn = turnOf(runRecord),
): string {
  return isChecked(request) || turn > 1 ? `${runRecord.id}.turn-${turn}` : runRecord.id;
}

export function checkSupervisorIdOf(run: RunWithTurns): string {
  return `${run.id}.check-${turnOf(run)}`;
}

/** For the agentctl of a turn or a check, the id of its run, whose lease and log it shares. Any other id stays as it is. */
export function runIdOfSupervisor(supervisorId: string): string {
  return supervisorId.replace(/\.(?:turn|check)-\d+$/, '');
}
