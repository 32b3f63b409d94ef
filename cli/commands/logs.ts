import type { Launch, LogMark, LogOptions } from '../../client/index.ts';
import { toFailure } from '../../contract/failure.ts';
import { createLinePrefixer, printable } from '../../contract/text.ts';
import { withSlipway, type Context } from '../context/context.ts';
import { describeFailure } from '../io/format.ts';
import { exitStatus, type Output } from '../io/output.ts';

/** A longer line of one of several launches is printed in pieces. */
const MAX_HELD_CHARACTERS = 64 * 1024;

export default function logs(
  context: Context,
  first: string,
  others: string[],
  { follow, raw, timestamps }: LogOptions,
): Promise<void> {
  const { output } = context;
  const [ids, options] = [[...new Set([first, ...others])], { follow, raw, timestamps }];
  const width = Math.max(...ids.map(({ length }) => length));
  // The JSON array is written one entry at a time, because a log can be larger than memory.
  let count = 0;
  const printJson = async (launch: Launch) => {
    for await (const entry of launch.logEntries(options)) {
      const value = { ...(ids.length > 1 && { id: launch.id }), ...entry };
      await output.relay(`${count++ === 0 ? '[' : ','}\n${JSON.stringify(value)}`, 'stdout');
    }
  };

  return withSlipway(context, async (slipway) => {
    const print = async (id: string) => {
      const label = ids.length > 1 ? `${printable(id).padEnd(width)} | ` : '';
      try {
        await (output.isJson ? printJson(slipway.get(id)) : printText(slipway.get(id), options, label, output));
      } catch (error) {
        if (ids.length === 1) throw error;
        output.note(label + describeFailure(toFailure(error), output.paint));
        process.exitCode = exitStatus({ state: 'failed', failure: toFailure(error) });
      }
    };
    try {
      if (follow) await Promise.all(ids.map(print));
      else for (const id of ids) await print(id);
    } finally {
      if (count > 0) await output.relay('\n]\n', 'stdout');
    }
    if (count === 0 && output.isJson) output.report([]);
  });
}

/** With a `label`, only whole lines are printed, so that those of several launches do not mix. */
async function printText(launch: Launch, options: LogOptions, label: string, output: Output): Promise<void> {
  const addPrefix = createLinePrefixer();
  let held = '';
  const flush = async () => {
    const rest = held;
    held = '';
    if (rest !== '') await output.relay(rest + addPrefix('\n', ''), 'stdout');
  };
  for await (const { text, at, begins } of launch.logEntries({ ...options, marks: true })) {
    const prefix = label + (at === undefined ? '' : `${at} `);
    if (begins) {
      await flush();
      // On standard error, so that standard output stays exactly what the processes printed.
      output.note(output.paint('dim', `${prefix}── ${describeMark(begins)} ──`));
      continue;
    }
    const pending = held + addPrefix(text, prefix);
    const end = label ? pending.lastIndexOf('\n') + 1 : pending.length;
    held = pending.slice(end);
    if (end > 0) await output.relay(pending.slice(0, end), 'stdout');
    if (held.length > MAX_HELD_CHARACTERS) await flush();
  }
  await flush();
}

function describeMark({ run, turn = 1 }: LogMark): string {
  return [...(run > 1 ? [`run ${run}`] : []), ...(turn > 1 ? [`turn ${turn}`] : [])].join(', ');
}
