import { printable } from '../../contract/text.ts';
import type { Context } from '../context/context.ts';
import { forEachLaunch } from '../context/for-each-launch.ts';

export default function deny(context: Context, id: string, question: string): Promise<void> {
  return forEachLaunch(context, [id], {
    act: (launch) => launch.deny(question),
    describe: () => `Denied ${question} of ${printable(id)}.`,
  });
}
