import type { PublishOptions, PublishOutcome } from '../../client/index.ts';
import { printable } from '../../contract/text.ts';
import type { Context } from '../context/context.ts';
import { exitOnInterrupt, forEachLaunch } from '../context/for-each-launch.ts';
import { describePublished, describeWarning, type Paint } from '../io/format.ts';

export default function publish(context: Context, id: string, { allow }: PublishOptions): Promise<void> {
  exitOnInterrupt(context, 'Publishing', id);
  return forEachLaunch(context, [id], { act: (launch) => launch.publish({ allow }), describe });
}

function describe({ id, published, warnings }: PublishOutcome, paint: Paint): string {
  return [
    `Published ${printable(id)}.`,
    ...warnings.map((warning) => describeWarning(warning, paint)),
    ...describePublished(published),
  ].join('\n');
}
