import { withSlipway, type Context } from '../context.ts';
import { table } from '../format.ts';

export default async function list(context: Context, { limit }: { limit: number }): Promise<void> {
  const results = await withSlipway(context, (slipway) => slipway.list({ limit }));
  const rows = results.map(({ id, state, failure, repo = '', pr, branch = '', head = '' }) => [
    id,
    failure ? `${state} (${failure.code})` : state,
    pr === undefined ? branch : `#${pr}`,
    head.slice(0, 12),
    repo,
  ]);
  const text =
    rows.length === 0 ? 'No launches.' : table([['ID', 'STATE', 'SELECTION', 'HEAD', 'REPO'], ...rows]).join('\n');
  context.output.report(results, text);
}
