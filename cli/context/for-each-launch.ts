import type { Launch } from '../../client/index.ts';
import { commandLine } from '../../contract/command-line.ts';
import { toFailure } from '../../contract/failure.ts';
import { withSlipway, type Context } from './context.ts';
import { describeFailure, paintFor, type Paint } from '../io/format.ts';
import { exitStatus, errorAsJson } from '../io/output.ts';

export interface Action<T> {
  act(launch: Launch): Promise<T>;
  describe(value: T, paint: Paint): string;
  /** The exit status for a value that `act` returned. Without this function, the status is 0. */
  exitStatus?: (value: T) => number;
}

/**
 * Runs an action on several launches concurrently, and prints the results. An error for one launch does not affect the
 * others. The command exits with the first non-zero status.
 */
export async function forEachLaunch<T>(context: Context, ids: string[], action: Action<T>): Promise<void> {
  const { output } = context;
  const paint = paintFor(process.stdout);
  const outcomes = await withSlipway(context, (slipway) =>
    Promise.all(
      ids.map(async (id) => {
        try {
          const value = await action.act(slipway.get(id));
          return { value, text: [action.describe(value, paint)], status: action.exitStatus?.(value) ?? 0 };
        } catch (error) {
          const value = { id, ...errorAsJson(error) };
          output.note(describeFailure(toFailure(error), output.paint));
          return { value, text: [], status: exitStatus(value) };
        }
      }),
    ),
  );
  const values = outcomes.map(({ value }) => value);
  output.report(ids.length > 1 ? values : values[0], outcomes.flatMap(({ text }) => text).join('\n'));
  process.exitCode = outcomes.find(({ status }) => status !== 0)?.status ?? 0;
}

/** Makes Ctrl-C exit, with a note that the operation continues on the worker. */
export function exitOnInterrupt({ output }: Context, operation: string, id?: string): void {
  const advice = id === undefined ? '' : ` \`${commandLine('stop', id)}\` stops it, unless it has begun to write.`;
  process.once('SIGINT', () => {
    output.note(`${operation} that has already started is not stopped by Ctrl-C: the worker will finish it.${advice}`);
    process.exit(130);
  });
}
