import type { ListOptions, Slipway } from '../../client/index.ts';
import { invalidRequest } from '../../contract/failure.ts';
import { withSlipway, type Context } from '../context/context.ts';
import { launchTable } from '../io/launch-table.ts';
import { resolveRepo } from '../request/read-request.ts';
import { parsePairs } from '../request/values.ts';

type Flags = Omit<ListOptions, 'labels'> & { label?: string[]; watch?: boolean };

export default async function list(context: Context, flags: Flags): Promise<void> {
  const { limit, after, state, repo, owner, label, since, watch } = flags;
  const { output } = context;
  const labels = parsePairs('labels', label);
  const options = { limit, after, state, owner, since, repo: repo && resolveRepo(repo), labels };
  if (watch && output.isJson)
    throw invalidRequest('watch', 'has no form for --json.', 'Use `slipway wait --any`, or `watch` in the SDK.');
  if (watch) return withSlipway(context, (slipway) => showLive(slipway, options));

  const results = await withSlipway(context, (slipway) => slipway.list(options));
  output.report(results, launchTable(results, process.stdout).join('\n'));
  const last = results.length === limit ? results.at(-1) : undefined;
  if (last) output.note(`For the next page, add --after ${last.cursor}`);
}

/** Redraws the table on a terminal. Anywhere else, it prints a new one when a launch's state or activity has changed. */
async function showLive(slipway: Slipway, options: ListOptions): Promise<void> {
  const { stdout } = process;
  const redraw = stdout.isTTY && process.env.TERM !== 'dumb' && (await import('log-update')).default;
  let shown: string | undefined;
  for await (const launches of slipway.watch(options)) {
    const lines = launchTable(launches, stdout);
    const states = JSON.stringify(launches.map((it) => [it.cursor, it.state, it.activity?.state, it.question?.id]));
    // A frame that is taller than the terminal would lose its first rows, which matter most.
    const height = Math.max(3, stdout.rows - 1);
    const visible =
      lines.length > height ? [...lines.slice(0, height - 1), `and ${lines.length - height + 1} more`] : lines;
    if (redraw) redraw(visible.join('\n'));
    else if (states !== shown) stdout.write(`${lines.join('\n')}\n\n`);
    shown = states;
  }
}
