import type { SendOptions, Sent } from '../../client/index.ts';
import { printable } from '../../contract/text.ts';
import type { Context } from '../context/context.ts';
import { forEachLaunch } from '../context/for-each-launch.ts';
import { readTextFile } from '../request/read-file.ts';

export default async function send(context: Context, id: string, given: string, { now, key }: SendOptions) {
  const text = given === '-' ? await readTextFile('text', given) : given;
  const describe = ({ number, waiting }: Sent) => {
    if (now) return `Message ${number} interrupts the turn of ${printable(id)}.`;
    return `Message ${number} is queued for ${printable(id)}${waiting > 0 ? `, behind ${waiting} more` : ', as its next turn'}.`;
  };
  await forEachLaunch(context, [id], { act: (launch) => launch.send(text, { now, key }), describe });
}
