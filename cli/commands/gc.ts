import type { GcOptions } from '../../client/index.ts';
import { withSlipway, type Context } from '../context/context.ts';
import { table } from '../io/format.ts';

export default async function gc(context: Context, { olderThan, dryRun, snapshots }: GcOptions): Promise<void> {
  const collected = await withSlipway(context, (slipway) => slipway.gc({ olderThan, dryRun, snapshots }));
  const rows = [
    ...collected.removed.map((id) => [dryRun ? 'would remove' : 'removed', id]),
    ...collected.leftovers.map(({ id, executor }) => [
      dryRun ? 'would remove' : 'removed',
      `what ${id} left on ${executor}`,
    ]),
    ...collected.spares.map((id) => [dryRun ? 'would remove' : 'removed', `the spare workspace ${id}`]),
    ...collected.snapshots.map((ref) => [dryRun ? 'would drop' : 'dropped', ref]),
    ...collected.kept.map(({ id, reason }) => ['kept', `${id}: ${reason.replaceAll('\n', ' ')}`]),
  ];
  const lines = rows.length > 0 ? table(rows) : ['There are no launches.'];
  context.output.report(
    collected,
    [...lines, ...(collected.hasMore ? ['The list is incomplete. Run `slipway gc` again to continue.'] : [])].join(
      '\n',
    ),
  );
}
