import type { HostStatus } from '../../client/index.ts';
import { invalidRequest } from '../../contract/failure.ts';
import { formatSize } from '../../contract/size.ts';
import { spellingHintWithList } from '../../contract/spelling.ts';
import { firstFew, printable, quoted } from '../../contract/text.ts';
import { withSlipway, type Context } from '../context/context.ts';
import { formatSpan } from '../io/amounts.ts';
import { describeWarning, paintFor, table } from '../io/format.ts';

const ACTIONS = ['drain', 'forget'];

export default async function hosts(
  context: Context,
  action: string | undefined,
  host: string | undefined,
  { undo }: { undo?: boolean },
): Promise<void> {
  const { output } = context;
  if (action !== undefined && !ACTIONS.includes(action))
    throw invalidRequest('action', `${quoted(action)} is not known.`, spellingHintWithList(action, ACTIONS));
  if (undo && action !== 'drain') throw invalidRequest('undo', 'applies only to `hosts drain`.');
  if (action === undefined) {
    const all = await withSlipway(context, (slipway) => slipway.hosts());
    output.report(all, describeHosts(all));
  } else if (host === undefined) {
    throw invalidRequest('host', 'is required.', "Give the host's id, as `slipway hosts` lists it.");
  } else if (action === 'drain') {
    const status = await withSlipway(context, (slipway) => slipway.drainHost(host, { undo }));
    output.report(status, printable(describeDraining(status, undo === true)));
  } else {
    const forgotten = await withSlipway(context, (slipway) => slipway.forgetHost(host));
    const ending =
      forgotten.launches.length > 0 ? ` These launches end as HOST_LOST: ${firstFew(forgotten.launches, 20)}.` : '';
    output.report(forgotten, `The host ${forgotten.id} is forgotten.${ending}`);
  }
}

function describeDraining({ id, name, isDraining, launches = 0 }: HostStatus, isUndone: boolean): string {
  const subject = `The host ${name} (${id})`;
  if (!isDraining) return `${subject} takes new launches.`;
  if (isUndone) return `${subject} still takes no new launches, because its maxLaunches is 0.`;
  return `${subject} takes no new launches. ${launches} of its launches ${launches === 1 ? 'has' : 'have'} not ended.`;
}

function describeHosts(all: HostStatus[]): string {
  if (all.length === 0) return 'No host has served this task queue.';
  const hasStorage = all.some(({ storage }) => storage);
  const rows = all.map(
    ({ id, name, state, isDraining, version, launches, maxLaunches, freeBytes, lastSeenAt, ...host }) => [
      ...[id, name, state === 'up' && isDraining ? 'draining' : state, version ?? ''],
      [launches, maxLaunches].filter((count) => count !== undefined).join('/'),
      ...(hasStorage ? [host.storage ? String(host.storage.pending) : version ? 'no storage' : ''] : []),
      freeBytes === undefined ? '' : formatSize(freeBytes),
      lastSeenAt === undefined ? '' : `${formatSpan(Date.now() - Date.parse(lastSeenAt))} ago`,
      host.executors?.join(', ') ?? '',
    ],
  );
  const header = [
    'ID',
    'NAME',
    'STATE',
    'VERSION',
    'LAUNCHES',
    ...(hasStorage ? ['TO UPLOAD'] : []),
    'FREE DISK',
    'LAST SEEN',
    'EXECUTORS',
  ];
  const problems = all.flatMap(({ id, storage }) => (storage?.problem ? [`${id}: ${storage.problem}`] : []));
  return [...table([header, ...rows]), ...problems.map((it) => describeWarning(it, paintFor(process.stdout)))].join(
    '\n',
  );
}
