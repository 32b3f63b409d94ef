import { FAILURE_CODES, type FailureCode } from './failure-codes.ts';
import type { Failure, Result } from './result.ts';

export { FAILURE_CODES, type FailureCode };

/** A run that ends with one of these changed nothing: the launch is still what its earlier runs made it. */
export function isRefusal(code: FailureCode | undefined): boolean {
  return (
    code === 'INVALID_REQUEST' ||
    code === 'LAUNCH_EXISTS' ||
    code === 'LAUNCH_NOT_FOUND' ||
    code === 'SELECTION_CHANGED'
  );
}

type Particulars = Omit<Failure, 'code' | 'message'> & { result?: Result };

/** The one error that Slipway throws on purpose: what was asked and found (`message`), and what to do (`hint`). */
export class LaunchFailure extends Error {
  override readonly name = 'LaunchFailure';
  readonly code: FailureCode;
  /** The step that failed. Absent when the failure came before any step. */
  readonly step: Failure['step'];
  /** The request's field that is at fault, for `INVALID_REQUEST`. */
  readonly field: string | undefined;
  readonly hint: string | undefined;
  /** The last lines that the failed command printed. */
  readonly output: string | undefined;
  /** The whole result, where a launch had begun. */
  readonly result: Result | undefined;

  constructor(code: FailureCode, message: string, { step, field, hint, output, result }: Particulars = {}) {
    super(message);
    this.code = code;
    this.step = step;
    this.field = field;
    this.hint = hint;
    this.output = output === '' ? undefined : output;
    this.result = result;
  }

  static from({ code, message, ...particulars }: Failure, result?: Result): LaunchFailure {
    return new LaunchFailure(code, message, { ...particulars, result });
  }

  toJSON(): Failure {
    const { code, step, field, message, hint, output } = this;
    return { code, step, field, message, hint, output };
  }
}

/** In Node's words, or in git's. */
export const NO_SPACE = /\b(?:ENOSPC|EDQUOT)\b|No space left on device|Disk quota exceeded|Out of diskspace/;
export const DISK_HINT = 'Free some space, and resume the launch. Its work stays in the workspace.';

/** Any thrown value as a failure. What Slipway did not throw itself gets the code `otherwise`. */
export function toFailure(error: unknown, otherwise: FailureCode = 'INTERNAL_ERROR'): Failure {
  if (error instanceof LaunchFailure) return error.toJSON();
  const message = messageOf(error);
  return NO_SPACE.test(message) ? { code: 'DISK_FULL', message, hint: DISK_HINT } : { code: otherwise, message };
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function invalidRequest(field: string, problem: string, hint?: string): LaunchFailure {
  return new LaunchFailure('INVALID_REQUEST', `${field}: ${problem}`, { field, hint });
}

export function launchExists(id: string): LaunchFailure {
  return new LaunchFailure('LAUNCH_EXISTS', `A launch named ${id} exists already, with another request.`, {
    hint: `Choose another id. \`slipway resume ${id}\` runs that launch again, and \`slipway rm ${id}\` frees its id.`,
  });
}

export function launchNotFound(id: string): LaunchFailure {
  return new LaunchFailure('LAUNCH_NOT_FOUND', `There is no launch named ${id}.`, {
    hint: '`slipway list` shows the launches.',
  });
}

export function launchRunning(id: string): LaunchFailure {
  return new LaunchFailure('LAUNCH_RUNNING', `The launch ${id} is still running.`, {
    hint: `Wait for it with \`slipway wait ${id}\`, or end it with \`slipway stop ${id}\`.`,
  });
}
