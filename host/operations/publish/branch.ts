import type { Allowance } from '../../../contract/operations.ts';
import type { Published, PublishRequest } from '../../../contract/publish.ts';
import type { Result } from '../../../contract/result.ts';
import { firstFew } from '../../../contract/text.ts';
import type { RunContext } from '../../context/run-context.ts';
import { withScratch } from '../../delivery/scratch.ts';
import { loadWork } from '../../delivery/work.ts';
import { hiddenMarker } from '../../forges/forge.ts';
import { toSafeText } from '../../publishing/text.ts';
import { checkoutOf } from '../../records/run-state.ts';
import { requireSnapshot } from '../../snapshots/read-back.ts';
import { pushWork, type PushDependencies, type PushedWork } from '../push/push.ts';
import type { OperationFolder } from '../shared/operation.ts';
import { upstreamOf } from '../shared/snapshot-upstream.ts';
import { publicationOf, recordPublished } from './publication.ts';

/** GitHub accepts 65,536 characters. */
const MAX_MESSAGE_CHARACTERS = 60_000;

/** Pushes the agent's changes, and finds or opens their pull request. */
export async function publishBranch(
  dependencies: PushDependencies,
  run: RunContext,
  folder: OperationFolder,
  allow?: Allowance[],
) {
  const { state, report } = run;
  const { branch, message, pullRequest } = state.request.publish ?? {};
  if (await hasNothingToPush(dependencies, run)) return recordPublished(state, { unchanged: true });

  const options = { agentOnly: true, allow, message, branch: branch === true ? undefined : branch };
  const work = await pushWork(dependencies, run, folder, {
    ...options,
    ...pullRequest,
    openPr: pullRequest !== undefined,
  });
  for (const warning of work.pushed.warnings) report.warn(warning);
  if (work.isBranchMissing) return recordPublished(state, { unchanged: true });
  await recordPublished(state, { branch: work.pushed.branch, commit: work.tip });
  if (pullRequest) await publishPullRequest(dependencies, run, work, pullRequest);
}

/** Whether the agent has changed nothing, and no earlier run has pushed a change that this would undo. */
async function hasNothingToPush({ snapshots, broker }: PushDependencies, run: RunContext): Promise<boolean> {
  const { state } = run;
  const store = snapshots.open(run);
  const snapshot = await requireSnapshot(store, state.record);
  const { head } = checkoutOf(state);
  if (state.record.pushed?.length || (await upstreamOf(broker, run, store, snapshot.work)).length > 0) return false;
  return withScratch(run, store, { head }, async (scratch) => {
    const { tree, startTree } = await loadWork(scratch, state, { ...snapshot, heads: [], upstream: [] }, true);
    return tree === startTree;
  });
}

async function publishPullRequest(
  { secrets }: PushDependencies,
  { state, report }: RunContext,
  { pullRequests, title }: PushedWork,
  { body, draft = false, labels = [] }: NonNullable<PublishRequest['pullRequest']>,
): Promise<void> {
  if (!pullRequests) return;
  const { forge } = pullRequests;
  const { marker, mayHaveOpened } = publicationOf(state);
  const hidden = hiddenMarker(marker);
  const withExplanation = (problem: string) => (error: unknown) => {
    throw new Error(`${problem}: ${forge.explain(error)}`, { cause: error });
  };
  // It may have been closed or merged since an attempt whose answer was lost, and must not be opened again.
  const earlier = mayHaveOpened
    ? await pullRequests.findWith(hidden).catch(withExplanation('The pull requests could not be listed'))
    : undefined;
  await state.update((_, { publication }) => Object.assign(publication ?? {}, { mayHaveOpened: true }));
  const text = body ?? defaultBody(state.runRecord.end?.result, secrets());
  const found = earlier ?? (await pullRequests.findOrOpen({ title, draft, body: `${hidden}\n${text}`.trim() }));
  const pullRequest: Published['pullRequest'] = { number: found.number, url: found.url };
  await recordPublished(state, { pullRequest });

  if (labels.length === 0 || !found.body.includes(hidden)) return;
  const unknown = await forge
    .addLabels(found.number, labels)
    .catch(withExplanation('The pull request is open, but has no labels'));
  if (unknown.length > 0) report.warn(`The repository does not have these labels: ${firstFew(unknown)}.`);
}

/** The outcome comes first, where nothing in the agent's text can hide it. */
function defaultBody({ check, agent }: Partial<Result> = {}, secrets: string[]): string {
  const outcome = check && `> Slipway's check passed${check.attempts > 1 ? ` at attempt ${check.attempts}` : ''}.`;
  return [outcome, agent?.message && toSafeText(agent.message, secrets, MAX_MESSAGE_CHARACTERS)]
    .filter(Boolean)
    .join('\n\n');
}
