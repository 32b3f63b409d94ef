import type { Context } from '../context.ts';
import { forEach } from '../each.ts';
import { describeResult } from '../format.ts';

export default function status(context: Context, id: string): Promise<void> {
  return forEach(context, [id], { act: (launch) => launch.status(), describe: describeResult });
}
