import type { DiskOptions, DiskUsage } from '../../client/index.ts';
import { formatSize } from '../../contract/size.ts';
import { printable } from '../../contract/text.ts';
import { withSlipway, type Context } from '../context/context.ts';
import { describeWarning, paintFor, table } from '../io/format.ts';

export default async function du(context: Context, { olderThan }: DiskOptions): Promise<void> {
  const hosts = await withSlipway(context, (slipway) => slipway.du({ olderThan }));
  context.output.report(hosts, hosts.map(describe).join('\n\n'));
}

function describe({ host, parts, launches, free, warnings }: DiskUsage): string {
  const paint = paintFor(process.stdout);
  const sum = (field: 'bytes' | 'freeable') => parts.reduce((total, part) => total + part[field], 0);
  const partRows = [...parts, { name: 'total', bytes: sum('bytes'), freeable: sum('freeable') }].map(
    ({ name, bytes, freeable }) => [name, formatSize(bytes), freeable > 0 ? formatSize(freeable) : ''],
  );
  const launchRows = launches.map(({ id, bytes, kept }) => [
    ...[id, formatSize(bytes)],
    kept === undefined ? 'would remove it' : `keeps it: ${kept.replaceAll('\n', ' ')}`,
  ]);
  return [
    paint('bold', printable(host)) + (free === undefined ? '' : `, ${formatSize(free)} free`),
    ...(parts.length > 0 ? table([['WHAT', 'SIZE', 'GC WOULD FREE'], ...partRows]) : []),
    ...(launches.length > 0 ? ['', ...table([['LARGEST LAUNCHES', 'SIZE', 'GC'], ...launchRows])] : []),
    ...warnings.map((warning) => describeWarning(warning, paint)),
  ].join('\n');
}
