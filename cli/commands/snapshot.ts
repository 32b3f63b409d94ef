import type { SnapshotTaken } from '../../client/index.ts';
import { printable } from '../../contract/text.ts';
import type { Context } from '../context/context.ts';
import { exitOnInterrupt, forEachLaunch } from '../context/for-each-launch.ts';
import { describeFiles, describeWarning, type Paint } from '../io/format.ts';

export default function snapshot(context: Context, id: string): Promise<void> {
  exitOnInterrupt(context, 'A snapshot', id);
  return forEachLaunch(context, [id], { act: (launch) => launch.snapshot(), describe });
}

function describe({ id, snapshot: taken, hasChanged, warnings }: SnapshotTaken, paint: Paint): string {
  const note = hasChanged ? '' : ' No file has changed since the last one.';
  return [
    `Took a snapshot of ${printable(id)}, as ${taken.commit.slice(0, 12)}.${note}`,
    ...describeFiles(taken, paint),
    ...warnings.map((warning) => describeWarning(warning, paint)),
  ].join('\n');
}
