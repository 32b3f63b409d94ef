import type { StopOptions } from '../../client/index.ts';
import type { Context } from '../context/context.ts';
import { forEachLaunch } from '../context/for-each-launch.ts';
import { describeResult } from '../io/format.ts';

export default function stop(context: Context, ids: string[], { force }: StopOptions): Promise<void> {
  return forEachLaunch(context, ids, { act: (launch) => launch.stop({ force }), describe: describeResult });
}
