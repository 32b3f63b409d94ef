// The arguments of the workflows that make an SDK call for an orchestrator's own workflow. See workflows/calls.ts.
import type { LaunchInput } from './request.ts';

/** The argument of the workflow `wait`. */
export interface WaitCall {
  /** The run to wait for. Default: the launch's latest. */
  runId?: string;
  /** Fails with `LAUNCH_EXISTS` unless the launch was started with this request. */
  request?: LaunchInput;
  /** `question` also returns when the agent asks for permission, and `now` returns at once. Default: `end`. */
  until?: 'end' | 'question' | 'now';
}

/** How long one activity of those workflows waits. The workflow then schedules the next. */
export const CALL_WAIT_MS = 60_000;
