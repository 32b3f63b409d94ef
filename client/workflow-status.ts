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

export async function latestExecution({ client }: { client: Client }, id: string) {
  try {
    return await client.workflow.getHandle(id).describe();
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return undefined;
    throw error;
  }
}
