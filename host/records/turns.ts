// A run has one or more turns of its agent. If its work is checked, each turn and each check has an agentctl of its own,
// so that all of its processes can be ended while those of setup go on.
import * as z from 'zod';
import { isChecked, type RequestChanges } from '../../contract/request.ts';
import { agentResultSchema } from '../../contract/result.ts';
import { countTurns, type StepName } from '../../contract/steps.ts';

/** What is known of a turn once its snapshot has been taken. */
export const checkedTurnSchema = z.object({
  /** How the agent ended, with the usage of all turns so far. */
  agent: agentResultSchema.optional(),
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

export type CheckedTurn = z.infer<typeof checkedTurnSchema>;

interface RunWithTurns {
  id: string;
  steps: Record<string, { name: StepName }>;
  turns?: CheckedTurn[];
}

/** The number of the turn that has begun last, from 1. It is 0 before the first. */
export function turnOf({ steps }: RunWithTurns): number {
  return countTurns(Object.values(steps));
}

/** The turn before the current one. */
export function previousTurnOf(run: RunWithTurns): CheckedTurn | undefined {
  return run.turns?.[turnOf(run) - 2];
}

/** The current turn, once its snapshot has been taken. */
export function checkedTurnOf(run: RunWithTurns): CheckedTurn | undefined {
  return run.turns?.[turnOf(run) - 1];
}

export function agentSupervisorIdOf({
  runRecord,
  request,
}: {
  runRecord: RunWithTurns;
  request: RequestChanges;
}): string {
  return isChecked(request) ? `${runRecord.id}.turn-${turnOf(runRecord)}` : runRecord.id;
}

export function checkSupervisorIdOf(run: RunWithTurns): string {
  return `${run.id}.check-${turnOf(run)}`;
}

/** For the agentctl of a turn or a check, the id of its run, whose lease and log it shares. Any other id stays as it is. */
export function runIdOfSupervisor(supervisorId: string): string {
  return supervisorId.replace(/\.(?:turn|check)-\d+$/, '');
}
