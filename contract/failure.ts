import { commandLine } from './command-line.ts';
import { FAILURE_CODES, type FailureCode } from './failure-codes.ts';
import type { Failure, Result } from './result.ts';

export { FAILURE_CODES, type FailureCode };

/**
 * Whether a run that failed with this code was rejected before it changed anything. The launch then keeps the state of
 * its earlier runs.
 */
export function isRejectedBeforeRun(code: FailureCode | undefined): boolean {
  return (
    code === 'INVALID_REQUEST' ||
    code === 'LAUNCH_EXISTS' ||
    code === 'LAUNCH_NOT_FOUND' ||
    code === 'LAUNCH_RUNNING' ||
    code === 'SELECTION_CHANGED'
  );
}

type FailureDetails = Omit<Failure, 'code' | 'message'> & { result?: Result };

/**
 * The only error that Slipway throws on purpose. `message` says what was asked and what was found, and `hint` what to
 * do next.
 */
export class LaunchFailure extends Error {
  /** Always `LaunchFailure`. */
  override readonly name = 'LaunchFailure';
  /** The kind of failure. Branch on this, and not on the message. */
  readonly code: FailureCode;
  /** The step that failed. Absent when the failure came before any step. */
  readonly step: Failure['step'];
  /** The request's field that is at fault, for `INVALID_REQUEST` and `SELECTION_CHANGED`. */
  readonly field: string | undefined;
  /** What to do next, if Slipway has a suggestion. */
  readonly hint: string | undefined;
  /** The last lines that the failed command printed. */
  readonly output: string | undefined;
  /** The launch's result at the time of the failure. Undefined if no launch had started. */
  readonly result: Result | undefined;

  constructor(code: FailureCode, message: string, { step, field, hint, output, result }: FailureDetails = {}) {
    super(message);
    this.code = code;
    this.step = step;
    this.field = field;
    this.hint = hint;
    this.output = output === '' ? undefined : output;
    this.result = result;
  }

  /** Creates the error from plain data, such as a result's `failure`. */
  static from({ code, message, ...details }: Failure, result?: Result): LaunchFailure {
    return new LaunchFailure(code, message, { ...details, result });
  }

  /** The failure as plain data, without `result`. */
  toJSON(): Failure {
    const { code, step, field, message, hint, output } = this;
    return { code, step, field, message, hint, output };
  }
}

/** Matches the messages with which Node and git report a full disk. */
export const NO_SPACE = /\b(?:ENOSPC|EDQUOT)\b|No space left on device|Disk quota exceeded|Out of diskspace/;
export const DISK_HINT =
  "Free some space. On a full disk, `slipway stop ID` ends an agent that is filling it, and then `slipway rm ID --force` or `slipway gc` frees it. A launch's work stays in its workspace.";

/**
 * Converts any thrown value to a failure. An error that is not a `LaunchFailure` gets `DISK_FULL` if its message says
 * so, and `defaultCode` otherwise.
 */
export function toFailure(error: unknown, defaultCode: FailureCode = 'INTERNAL_ERROR'): Failure {
  if (error instanceof LaunchFailure) return error.toJSON();
  const message = messageOf(error);
  return NO_SPACE.test(message) ? { code: 'DISK_FULL', message, hint: DISK_HINT } : { code: defaultCode, message };
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function invalidRequest(field: string, problem: string, hint?: string): LaunchFailure {
  return new LaunchFailure('INVALID_REQUEST', `${field}: ${problem}`, { field, hint });
}

export function launchExists(id: string): LaunchFailure {
  return new LaunchFailure('LAUNCH_EXISTS', `A launch named ${id} exists already, with another request.`, {
    hint: `Choose another id. \`${commandLine('resume', id)}\` runs that launch again, and \`${commandLine('rm', id)}\` frees its id.`,
  });
}

export function launchNotFound(id: string): LaunchFailure {
  return new LaunchFailure('LAUNCH_NOT_FOUND', `There is no launch named ${id}.`, {
    hint: '`slipway list` shows the launches.',
  });
}

export function launchRunning(id: string): LaunchFailure {
  return new LaunchFailure('LAUNCH_RUNNING', `The launch ${id} is still running.`, {
    hint: `Wait for it with \`${commandLine('wait', id)}\`, or end it with \`${commandLine('stop', id)}\`.`,
  });
}
