import type { ListOptions } from '../../client/index.ts';
import { withSlipway, type Context } from '../context/context.ts';
import { table } from '../io/format.ts';
import { resolveRepo } from '../request/read-request.ts';
import { parsePairs } from '../request/values.ts';

type Flags = Omit<ListOptions, 'labels'> & { label?: string[] };

export default async function list(
  context: Context,
  { limit, after, state, repo, owner, label }: Flags,
): Promise<void> {
  const options = { limit, after, state, owner, repo: repo && resolveRepo(repo), labels: parsePairs('labels', label) };
  const results = await withSlipway(context, (slipway) => slipway.list(options));
  const rows = results.map(({ id, state, failure, waiting, host = '', repo = '', pr, branch = '', head = '' }) => [
    id,
    failure ? `${state} (${failure.code})` : waiting ? `${state} (waiting)` : state,
    pr === undefined ? branch : `#${pr}`,
    head.slice(0, 12),
    host,
    repo,
  ]);
  const titles = ['ID', 'STATE', 'SELECTION', 'HEAD', 'HOST', 'REPO'];
  context.output.report(results, rows.length === 0 ? 'No launches.' : table([titles, ...rows]).join('\n'));
  const last = results.length === limit ? results.at(-1) : undefined;
  if (last) context.output.note(`For the next page, add --after ${last.cursor}`);
}
