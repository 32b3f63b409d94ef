import type { Allowance } from '../../../contract/operations.ts';
import type { PublishRequest } from '../../../contract/publish.ts';
import { outputPathsOf } from '../../../contract/request.ts';
import { firstFew } from '../../../contract/text.ts';
import type { RunContext } from '../../context/run-context.ts';
import { withScratch } from '../../delivery/scratch.ts';
import { upstreamOf } from '../../delivery/upstream.ts';
import { loadWork } from '../../delivery/work.ts';
import { hiddenMarker } from '../../forges/forge.ts';
import { diffTrees } from '../../git/diff.ts';
import { displayPath } from '../../git/paths.ts';
import { toSafeText } from '../../publishing/text.ts';
import { checkoutOf, type RunState } from '../../records/run-state.ts';
import { checkedTurnOf } from '../../records/turns.ts';
import { requireSnapshot } from '../../snapshots/read-back.ts';
import { pushWork, type PushDependencies, type PushedWork } from '../push/push.ts';
import type { OperationFolder } from '../shared/operation.ts';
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
  const untested = await findUntestedPaths(run, folder, work.tip);
  if (untested.length > 0)
    report.warn(`The published commit differs from the files that passed the check, in: ${firstFew(untested)}.`);
  if (pullRequest) await publishPullRequest(dependencies, run, work, pullRequest, untested.length);
}

/** The commit lacks what setup wrote and a worktree's uncommitted work, and has what others have pushed to the branch. */
async function findUntestedPaths({ state, git }: RunContext, { gitDir }: OperationFolder, commit: string) {
  const tested = checkedTurnOf(state.runRecord)?.tree;
  if (tested === undefined || state.request.check?.script === undefined) return [];
  const outputs = outputPathsOf(state.request).map((path) => `:(exclude,literal)${path}`);
  return (await diffTrees(git.bare(gitDir), tested, commit, outputs)).map(({ path }) => displayPath(path));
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
  { pullRequests, title, tip, pushed: { branch } }: PushedWork,
  { body, draft = false, labels = [] }: NonNullable<PublishRequest['pullRequest']>,
  untestedCount: number,
): Promise<void> {
  if (!pullRequests) return;
  const last = state.record.pullRequest;
  // This very commit has had its pull request, and closing that must not lead to another.
  if (last?.branch === branch && last.commit === tip) return recordPublished(state, { pullRequest: last });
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
  const text = body ?? defaultBody(state, untestedCount, secrets());
  const found = earlier ?? (await pullRequests.findOrOpen({ title, draft, body: `${hidden}\n${text}`.trim() }));
  const { number, url } = found;
  await recordPublished(state, { pullRequest: { number, url } });

  if (labels.length > 0 && found.body.includes(hidden)) {
    const unknown = await forge
      .addLabels(number, labels)
      .catch(withExplanation('The pull request is open, but has no labels'));
    if (unknown.length > 0) report.warn(`The repository does not have these labels: ${firstFew(unknown)}.`);
  }
  await state.update((record) => (record.pullRequest = { number, url, branch, commit: tip }));
}

/** The outcome comes first, where nothing in the agent's text can hide it. */
function defaultBody({ request, runRecord }: RunState, untestedCount: number, secrets: string[]): string {
  const { check, agent } = runRecord.end?.result ?? {};
  const attempt = check && check.attempts > 1 ? ` at attempt ${check.attempts}` : '';
  const caveat =
    untestedCount > 0 ? ` This commit differs from what was checked in ${untestedCount} of its files.` : '';
  const outcome = request.check?.script !== undefined && `> Slipway's check passed${attempt}.${caveat}`;
  return [outcome, agent?.message && toSafeText(agent.message, secrets, MAX_MESSAGE_CHARACTERS)]
    .filter(Boolean)
    .join('\n\n');
}
