import { once } from 'node:events';
import { LaunchFailure, toFailure } from '../../contract/failure.ts';
import type { Failure, Result } from '../../contract/result.ts';
import { describeFailure, paintFor } from './format.ts';

export type Output = ReturnType<typeof createOutput>;

const CLEAR_LINE = '\r\x1b[2K';

/**
 * Creates the command line's output. Results go to standard output. Progress, notes and errors go to standard error.
 */
export function createOutput(isJson: boolean) {
  const { stdout, stderr } = process;
  const isLive = stderr.isTTY && process.env.TERM !== 'dumb';
  const paint = paintFor(stderr);
  let hasStatusLine = false;
  let isMidLine = false;
  let hasReported = false;

  function clearStatus(): void {
    if (hasStatusLine) stderr.write(CLEAR_LINE);
    hasStatusLine = false;
  }

  /** Prints a line on standard error. */
  function note(text: string): void {
    clearStatus();
    stderr.write(`${isMidLine ? '\n' : ''}${text}\n`);
    isMidLine = false;
  }

  /** Prints the command's result: `value` with --json, or else `text`, if there is any. */
  function report(value: unknown, text?: string): void {
    clearStatus();
    hasReported = true;
    if (isJson) stdout.write(`${JSON.stringify(value, undefined, 2)}\n`);
    else if (text) stdout.write(`${text}\n`);
  }

  return {
    isJson,
    isLive,
    paint,
    note,
    report,
    /**
     * Shows a temporary status line, which the next output replaces. Does nothing unless standard error is a terminal.
     */
    status(text: string): void {
      if (!isLive || isMidLine) return;
      stderr.write(
        CLEAR_LINE +
          Array.from(text)
            .slice(0, (stderr.columns || 80) - 1)
            .join(''),
      );
      hasStatusLine = true;
    },
    /** Writes another process's output unchanged, and waits if the stream's buffer is full. */
    async relay(text: string | Uint8Array, to: 'stdout' | 'stderr'): Promise<void> {
      clearStatus();
      if (to === 'stdout') hasReported = true;
      if (to === 'stderr' || stdout.isTTY) isMidLine = typeof text === 'string' && !text.endsWith('\n');
      if (!process[to].write(text)) await once(process[to], 'drain');
    },
    fail(error: unknown): void {
      const failure = toFailure(error);
      note(describeFailure(failure, paint));
      if (!hasReported) report(errorAsJson(error));
      process.exitCode = exitStatus({ state: 'failed', failure });
    },
  };
}

/** What --json prints for an error: the launch's result if the error has one, or else the same shape without an id. */
export function errorAsJson(error: unknown): Partial<Result> & { state: Result['state']; failure?: Failure } {
  const result = error instanceof LaunchFailure ? error.result : undefined;
  return result ?? { state: 'failed', failure: toFailure(error), warnings: [], steps: [] };
}

export function exitStatus({ state, failure }: Pick<Result, 'state' | 'failure'>): number {
  if (state === 'stopped' || failure?.code === 'STOPPED') return 130;
  if (!failure) return 0;
  if (failure.code === 'INVALID_REQUEST') return 2;
  if (['CHECK_FAILED', 'OUTPUT_INVALID', 'AGENT_TIMEOUT'].includes(failure.code)) return 3;
  return failure.step === 'awaitAgent' && failure.code.startsWith('AGENT_') ? 3 : 1;
}
