import type { Removed, RemoveOptions } from '../../client/index.ts';
import { printable } from '../../contract/text.ts';
import type { Context } from '../context/context.ts';
import { forEachLaunch } from '../context/for-each-launch.ts';
import { describeWarning, type Paint } from '../io/format.ts';

export default function rm(context: Context, ids: string[], { force, stop }: RemoveOptions): Promise<void> {
  return forEachLaunch(context, [...new Set(ids)], { act: (launch) => launch.rm({ force, stop }), describe });
}

function describe({ id, snapshot, warnings }: Removed, paint: Paint): string {
  const snapshotNote = snapshot ? ` Its snapshot is kept as ${snapshot.commit.slice(0, 12)} in ${snapshot.repo}.` : '';
  return [
    printable(`Removed ${id}.${snapshotNote}`),
    ...warnings.map((warning) => describeWarning(warning, paint)),
  ].join('\n');
}
