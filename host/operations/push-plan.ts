import { LaunchFailure } from '../../contract/failure.ts';
import { repoIdentity } from '../../contract/repo.ts';
import { firstFew, quoted, shellWord } from '../../contract/text.ts';
import type { RunContext } from '../context/run-context.ts';
import { isAncestor, readRefs, type GitTools, type Repository } from '../git/git.ts';
import { initWithAlternates } from '../git/isolated-checkout.ts';
import { mergeTrees } from '../git/merge.ts';
import { branchMapping, fetchArguments } from '../git/refspecs.ts';
import { identityEnvironment } from '../git/settings.ts';
import { addShallowCommits, readShallowCommits } from '../git/shallow.ts';
import type { SnapshotRecord } from '../records/record.ts';
import { checkoutOf, pushBranchOf, userCheckoutOf, type RunState } from '../records/run-state.ts';

export interface PushDestination {
  remote: string;
  branch: string;
}

/** What a push will do. */
export interface PushPlan {
  /** The remote branch's tip, or the commit that a new branch starts from. */
  from: string;
  /** The new commit. Absent if the push would change nothing. */
  to?: string;
  isNewBranch: boolean;
}

interface PushInput {
  snapshot: SnapshotRecord;
  destination: PushDestination;
  message: string;
  /** Where to create the commit. */
  gitDir: string;
}

/** The only branch that a launch may push to. */
export function pushDestinationOf(state: RunState): PushDestination {
  const { id, request, record } = state;
  const { contribution, pr } = request;
  const applyHint = `\`slipway apply ${id}\` takes the work into a checkout.`;
  if (!contribution && pr !== undefined) {
    throw pushRefused(
      `The launch ${id} selected pull request #${pr}, which is read-only.`,
      `Launch it as a \`contribution\` to push to it. ${applyHint}`,
    );
  }
  const remote = contribution?.sourceUrl ?? record.pushUrl ?? record.origin;
  if (remote === undefined) throw pushRefused(`${request.repo} has no remote named origin.`, applyHint);
  const branch = contribution?.headBranch ?? pushBranchOf(state);
  const isOrigin = !contribution || repoIdentity(remote) === repoIdentity(record.origin ?? '');
  if (isOrigin && branch === checkoutOf(state).base.branch)
    throw pushRefused(`The branch ${quoted(branch)} is the launch's base, which is never pushed to.`, applyHint);
  return { remote, branch };
}

/** Creates a commit on the remote branch's tip, with what has changed since the last push. It pushes nothing. */
export async function planPush(run: GitTools & Pick<RunContext, 'state'>, input: PushInput): Promise<PushPlan> {
  const { machine, git, state } = run;
  const { id, record, request } = state;
  const { snapshot, destination, message, gitDir } = input;
  const { head, base } = checkoutOf(state);
  const lastPush = record.pushed?.at(-1);
  if (lastPush?.tree === snapshot.tree) return { from: lastPush.commit, isNewBranch: false };

  await machine.remove(gitDir);
  await initWithAlternates(run, gitDir, [snapshot.repo], head);
  await addShallowCommits(machine, gitDir, await readShallowCommits(machine, snapshot.repo));
  const scratch = git.bare(gitDir);
  const tip = await fetchTip(scratch, destination);
  if (tip === undefined && (lastPush || snapshot.published || request.contribution || request.branch !== undefined)) {
    throw pushRefused(
      `${destination.remote} no longer has the branch ${quoted(destination.branch)}, so it is not made again.`,
      `Its pull request may have been merged. \`slipway apply ${id}\` takes the work into a checkout.`,
    );
  }
  // With `dirty`, `head` is a private commit of the user's uncommitted work, which must not be published.
  const from = tip ?? (request.dirty ? base.commit : head);
  const merged = await mergeTrees(scratch, await findMergeBase(state, scratch, snapshot, from), from, snapshot.tree);
  if (merged.conflicts) throw pushConflict(id, input, merged.conflicts);

  const isNewBranch = tip === undefined;
  if (merged.tree === (await scratch.run(['rev-parse', `${from}^{tree}`]))) return { from, isNewBranch };
  const env = identityEnvironment(await git.user(userCheckoutOf(request)));
  const to = await scratch.run(['commit-tree', '-p', from, merged.tree], { input: `${message.trimEnd()}\n`, env });
  return { from, to, isNewBranch };
}

/** The current tip of the remote's branch. Undefined if the branch does not exist. */
export async function fetchTip(scratch: Repository, { remote, branch }: PushDestination): Promise<string | undefined> {
  const mapping = branchMapping(branch);
  await scratch.runRemote(remote, fetchArguments(remote, [mapping]));
  return (await readRefs(scratch, [mapping.local])).get(mapping.local);
}

/** The latest state of the workspace that the remote has had: the agent's own push, Slipway's last push, or `head`. */
async function findMergeBase(state: RunState, scratch: Repository, { published }: SnapshotRecord, tip: string) {
  const { head } = checkoutOf(state);
  const lastPush = state.record.pushed?.at(-1);
  const isLatest = async (commit: string) =>
    (await isAncestor(scratch, commit, tip)) &&
    !(await isAncestor(scratch, commit, head)) &&
    (!lastPush || (await isAncestor(scratch, lastPush.commit, commit)));
  return published !== undefined && (await isLatest(published)) ? published : (lastPush?.tree ?? head);
}

function pushConflict(id: string, { snapshot, destination: { remote, branch } }: PushInput, files: string[]) {
  const message = `The work conflicts with the branch ${quoted(branch)} of ${remote}, in ${firstFew(files)}. Nothing was pushed.`;
  return new LaunchFailure('PUSH_CONFLICT', message, {
    hint: `\`slipway diff ${id}\` shows it. To resolve it by hand, on that branch: git fetch ${shellWord(snapshot.repo)} ${snapshot.ref} && git cherry-pick FETCH_HEAD`,
  });
}

export function pushRefused(problem: string, hint: string): LaunchFailure {
  return new LaunchFailure('PUSH_REFUSED', `${problem} Nothing was pushed.`, { hint });
}
