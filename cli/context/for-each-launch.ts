import type { Launch } from '../../client/index.ts';
import { toFailure } from '../../contract/failure.ts';
import { withSlipway, type Context } from './context.ts';
import { describeFailure, paintFor, type Paint } from '../io/format.ts';
import { exitStatus, failedValue } from '../io/output.ts';

export interface Action<T> {
  act(launch: Launch): Promise<T>;
  describe(value: T, paint: Paint): string;
  /** Default: 0. */
  exitStatus?: (value: T) => number;
}

/** Does one thing to several launches. One's error spares the others, and the first bad status is the command's. */
export async function forEach<T>(context: Context, ids: string[], action: Action<T>): Promise<void> {
  const { output } = context;
  const paint = paintFor(process.stdout);
  const answers = await withSlipway(context, (slipway) =>
    Promise.all(
      ids.map(async (id) => {
        try {
          const value = await action.act(slipway.get(id));
          return { value, text: [action.describe(value, paint)], status: action.exitStatus?.(value) ?? 0 };
        } catch (error) {
          const value = { id, ...failedValue(error) };
          output.note(describeFailure(toFailure(error), output.paint));
          return { value, text: [], status: exitStatus(value) };
        }
      }),
    ),
  );
  const values = answers.map(({ value }) => value);
  output.report(ids.length > 1 ? values : values[0], answers.flatMap(({ text }) => text).join('\n'));
  process.exitCode = answers.find(({ status }) => status !== 0)?.status ?? 0;
}

export function leaveOnInterrupt({ output }: Context, operation: string): void {
  process.once('SIGINT', () => {
    output.note(`${operation} that has begun is not stopped by this: the worker sees it through.`);
    process.exit(130);
  });
}
