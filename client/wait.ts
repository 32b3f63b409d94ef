import { invalidRequest } from '../contract/failure.ts';
import type { Result } from '../contract/result.ts';
import { hasEnded } from '../contract/steps.ts';
import { withActivity } from './activity.ts';
import { requireLaunch } from './find.ts';
import { launchHandle } from './launch.ts';
import { readRun, runViews, type RunView } from './progress.ts';
import type { Session } from './session.ts';

/** Options for `Slipway.wait`. */
export interface WaitOptions {
  /**
   * Resolve with only the first launch that has ended, or whose agent is waiting for an answer.
   *
   * @default false
   */
  any?: boolean;
}

export async function waitFor(session: Session, ids: string[], { any = false }: WaitOptions): Promise<Result[]> {
  if (!any) return Promise.all(ids.map((id) => launchHandle(session, id).result()));
  if (ids.length === 0) throw invalidRequest('ids', 'must name at least one launch.');
  const views = await Promise.all(ids.map((id) => requireLaunch(session, id)));
  const done = new AbortController();
  try {
    const ready = views.find(needsAttention);
    const { id, result } = ready ?? (await Promise.race(views.map((it) => untilAttention(session, it, done.signal))));
    return [hasEnded(result) ? await launchHandle(session, id).status() : await withActivity(session, result)];
  } finally {
    done.abort();
  }
}

function needsAttention({ result }: RunView): boolean {
  return hasEnded(result) || result.question !== undefined;
}

async function untilAttention(session: Session, { id, runId }: RunView, signal: AbortSignal): Promise<RunView> {
  for await (const view of runViews(session, { id, runId }, true, signal)) {
    // A long history comes in pages, and a later one may hold the answer.
    const latest = view.result.question ? await readRun(session, { id, runId }) : view;
    if (needsAttention(latest)) return latest;
  }
  return readRun(session, { id, runId });
}
