import type { Pushed, PushOptions } from '../../client/index.ts';
import { printable } from '../../contract/text.ts';
import type { Context } from '../context/context.ts';
import { forEachLaunch, exitOnInterrupt } from '../context/for-each-launch.ts';
import { describeFiles, describeWarning, type Paint } from '../io/format.ts';
import { readTextFile } from '../request/read-file.ts';

type Flags = Omit<PushOptions, 'body'> & { bodyFile?: string; json?: boolean };

export default async function push(context: Context, id: string, flags: Flags): Promise<void> {
  const { json: _, bodyFile, ...options } = flags;
  const body = bodyFile === undefined ? undefined : await readTextFile('body', bodyFile);
  exitOnInterrupt(context, 'A push', id);
  await forEachLaunch(context, [id], {
    act: (launch) => launch.push({ ...options, body }),
    describe,
  });
}

function describe(pushed: Pushed, paint: Paint): string {
  const { id, remote, branch, commit, pullRequest, warnings } = pushed;
  const where = `${branch} of ${remote}`;
  const headline = commit
    ? `Pushed ${id} to ${where}, as ${commit.slice(0, 12)}.`
    : `${id} has no changes left to push to ${where}.`;
  return [
    printable(headline),
    ...describeFiles(pushed, paint),
    ...warnings.map((warning) => describeWarning(warning, paint)),
    ...(pullRequest ? [printable(pullRequest.url)] : []),
  ].join('\n');
}
