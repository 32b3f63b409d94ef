import type { Context } from '../context/context.ts';
import { forEachLaunch } from '../context/for-each-launch.ts';
import { describeResult } from '../io/format.ts';

export default function stop(context: Context, ids: string[]): Promise<void> {
  return forEachLaunch(context, ids, { act: (launch) => launch.stop(), describe: describeResult });
}
