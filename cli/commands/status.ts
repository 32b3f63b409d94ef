import type { Context } from '../context/context.ts';
import { forEachLaunch } from '../context/for-each-launch.ts';
import { describeResult } from '../io/format.ts';

export default function status(context: Context, id: string): Promise<void> {
  return forEachLaunch(context, [id], { act: (launch) => launch.status(), describe: describeResult });
}
