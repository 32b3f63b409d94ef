import { withSlipway, type Context } from '../context/context.ts';
import { exitOnInterrupt } from '../context/for-each-launch.ts';
import { describeFailure, table } from '../io/format.ts';
import { readSpareRequest } from '../request/read-request.ts';
import type { RequestFlags } from '../request/flags.ts';

export default async function warm(context: Context, { count, ...flags }: RequestFlags & { count?: number }) {
  const { output } = context;
  const request = await readSpareRequest(context, flags);
  exitOnInterrupt(context, 'A spare');
  const hosts = await withSlipway(context, (slipway) => slipway.warm(request, { count }));
  const rows = hosts.map(({ host, ready, made }) => [host, `${ready} ready`, `${made} made now`]);
  for (const { host, failure } of hosts) if (failure) output.note(`${host}: ${describeFailure(failure, output.paint)}`);
  output.report(hosts, table(rows).join('\n'));
  if (hosts.some(({ failure }) => failure)) process.exitCode = 1;
}
