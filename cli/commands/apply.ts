import type { Applied, ApplyOptions } from '../../client/index.ts';
import { printable } from '../../contract/text.ts';
import type { Context } from '../context/context.ts';
import { forEachLaunch, exitOnInterrupt } from '../context/for-each-launch.ts';
import { describeFiles, describeWarning, type Paint } from '../io/format.ts';

export default function apply(context: Context, id: string, flags: ApplyOptions & { json?: boolean }): Promise<void> {
  const { json: _, ...options } = flags;
  exitOnInterrupt(context, 'An apply', id);
  return forEachLaunch(context, [id], {
    act: (launch) => launch.apply(options),
    describe,
  });
}

function describe(applied: Applied, paint: Paint): string {
  const { id, into, branch, commit, fileCount, warnings } = applied;
  const where = branch === undefined ? `the files of ${into}` : `${branch} in ${into}`;
  const headline =
    fileCount === 0 && commit === undefined
      ? `${id} has no changes left to apply to ${where}.`
      : `Applied ${id} to ${where}${commit ? `, as ${commit.slice(0, 12)}` : ''}.`;
  return [
    printable(headline),
    ...describeFiles(applied, paint),
    ...warnings.map((warning) => describeWarning(warning, paint)),
  ].join('\n');
}
