import { printable } from '../../contract/text.ts';
import type { Context } from '../context/context.ts';
import { forEachLaunch } from '../context/for-each-launch.ts';

export default function approve(context: Context, id: string, question: string): Promise<void> {
  return forEachLaunch(context, [id], {
    act: (launch) => launch.approve(question),
    describe: () => `Approved ${question} of ${printable(id)}.`,
  });
}
