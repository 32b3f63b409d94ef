import type { Context } from '../context.ts';
import { forEach } from '../each.ts';
import { describeResult } from '../format.ts';

export default function stop(context: Context, ids: string[]): Promise<void> {
  return forEach(context, ids, { act: (launch) => launch.stop(), describe: describeResult });
}
