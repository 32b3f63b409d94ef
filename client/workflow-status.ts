import { WorkflowNotFoundError, type Client, type WorkflowExecutionStatusName } from '@temporalio/client';

/**
 * The statuses of a closed workflow, each with its spelling in a list query. Any other status counts as open: `PAUSED`,
 * and whatever Temporal adds later.
 */
const CLOSED_STATUSES = {
  COMPLETED: 'Completed',
  FAILED: 'Failed',
  CANCELLED: 'Canceled',
  TERMINATED: 'Terminated',
  CONTINUED_AS_NEW: 'ContinuedAsNew',
  TIMED_OUT: 'TimedOut',
} satisfies Partial<Record<WorkflowExecutionStatusName, string>>;

/** The part of a list query that selects open workflows. */
export const IS_OPEN = `ExecutionStatus NOT IN ('${Object.values(CLOSED_STATUSES).join("', '")}')`;

export function isClosed({ status }: { status: { name: WorkflowExecutionStatusName } }): boolean {
  return status.name in CLOSED_STATUSES;
}

/** Without `runId`, it describes the latest execution with this id. */
export async function describeExecution({ client }: { client: Client }, id: string, runId?: string) {
  try {
    return await client.workflow.getHandle(id, runId).describe();
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return undefined;
    throw error;
  }
}

/** Returns false if the workflow had ended already. */
export function ignoreEnded(call: Promise<unknown>): Promise<boolean> {
  return call.then(
    () => true,
    (error: unknown) => {
      if (error instanceof WorkflowNotFoundError) return false;
      throw error;
    },
  );
}
