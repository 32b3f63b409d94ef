import { LaunchFailure } from '../../contract/failure.ts';
import { repoIdentity } from '../../contract/repo.ts';
import { firstFew, quoted, shellWord } from '../../contract/text.ts';
import { readRefs, type Repository } from '../git/git.ts';
import { mergeTrees } from '../git/merge.ts';
import { branchSource, fetchArguments } from '../context/selection.ts';
import { identityEnvironment } from '../git/settings.ts';
import { addCuts, readCuts } from '../git/shallow.ts';
import { borrowObjects } from '../git/view.ts';
import type { SnapshotRecord } from '../records/record.ts';
import { checkoutOf, ownBranch, type Run } from '../context/run-context.ts';

export interface Destination {
  remote: string;
  branch: string;
}

/** What a push is about to do. */
export interface PushPlan {
  /** The remote's tip, or the commit that a new branch starts from. */
  from: string;
  /** The new commit. Absent where that would change nothing. */
  to?: string;
  isNewBranch: boolean;
}

/** The one branch that a launch may push to. */
export function destinationOf(run: Run): Destination {
  const { id, request, record } = run;
  const { contribution, pr } = request;
  const instead = `\`slipway apply ${id}\` takes the work into a checkout.`;
  if (!contribution && pr !== undefined) {
    throw refused(
      `The launch ${id} selected pull request #${pr}, which is read-only.`,
      `Launch it as a \`contribution\` to push to it. ${instead}`,
    );
  }
  const remote = contribution?.sourceUrl ?? record.pushUrl ?? record.origin;
  if (remote === undefined) throw refused(`${request.repo} has no remote named origin.`, instead);
  const branch = contribution?.headBranch ?? ownBranch(run);
  if (
    branch === checkoutOf(run).base.branch &&
    (!contribution || repoIdentity(remote) === repoIdentity(record.origin ?? ''))
  ) {
    throw refused(`The branch ${quoted(branch)} is the launch's base, which is never pushed to.`, instead);
  }
  return { remote, branch };
}

/** Commits what has changed since the last push onto the remote's tip, in `gitDir`. */
export async function planPush(
  run: Run,
  snapshot: SnapshotRecord,
  destination: Destination,
  message: string,
  gitDir: string,
): Promise<PushPlan> {
  const { machine, git, record, request } = run;
  const { head, base } = checkoutOf(run);
  const last = record.pushed?.at(-1);
  if (last?.tree === snapshot.tree) return { from: last.commit, isNewBranch: false };

  await machine.remove(gitDir);
  await borrowObjects(run, gitDir, [snapshot.repo], head);
  await addCuts(machine, gitDir, await readCuts(machine, snapshot.repo));
  const scratch = git.bare(gitDir);
  const tip = await fetchTip(scratch, destination);
  if (tip === undefined && (last || snapshot.published || request.contribution || request.branch !== undefined)) {
    const problem = `${destination.remote} no longer has the branch ${quoted(destination.branch)}, so it is not made again.`;
    throw refused(
      problem,
      `Its pull request may have been merged. \`slipway apply ${run.id}\` takes the work into a checkout.`,
    );
  }
  // The private commit of someone's uncommitted work is not the launch's to publish.
  const from = tip ?? (request.dirty ? base.commit : head);
  const merged = await mergeTrees(scratch, await mergeBase(run, scratch, snapshot, from), from, snapshot.tree);
  if (merged.conflicts) throw conflict(run, snapshot, destination, merged.conflicts);

  const isNewBranch = tip === undefined;
  if (merged.tree === (await scratch.run(['rev-parse', `${from}^{tree}`]))) return { from, isNewBranch };
  const env = identityEnvironment(await git.user(request.executor === 'worktree' ? request.repo : undefined));
  const to = await scratch.run(['commit-tree', '-p', from, merged.tree], { input: `${message.trimEnd()}\n`, env });
  return { from, to, isNewBranch };
}

/** Where the remote's branch stands now. Undefined where there is none. */
export async function fetchTip(scratch: Repository, { remote, branch }: Destination): Promise<string | undefined> {
  const source = branchSource(branch);
  await scratch.reach(remote, fetchArguments(remote, [source]));
  return (await readRefs(scratch, [source.local])).get(source.local);
}

export async function isAncestor(scratch: Repository, commit: string, of: string): Promise<boolean> {
  return (await scratch.ask(['merge-base', '--is-ancestor', commit, of])) !== undefined;
}

/** The latest state of the workspace that the remote has had: from the last push, from the agent's own, or its start. */
async function mergeBase(run: Run, scratch: Repository, { published }: SnapshotRecord, tip: string): Promise<string> {
  const { head } = checkoutOf(run);
  const last = run.record.pushed?.at(-1);
  const isLater = async (commit: string) =>
    (await isAncestor(scratch, commit, tip)) &&
    !(await isAncestor(scratch, commit, head)) &&
    (!last || (await isAncestor(scratch, last.commit, commit)));
  return published !== undefined && (await isLater(published)) ? published : (last?.tree ?? head);
}

function conflict({ id }: Run, snapshot: SnapshotRecord, { remote, branch }: Destination, files: string[]) {
  const message = `The work conflicts with the branch ${quoted(branch)} of ${remote}, in ${firstFew(files)}. Nothing was pushed.`;
  return new LaunchFailure('PUSH_CONFLICT', message, {
    hint: `\`slipway diff ${id}\` shows it. To resolve it by hand, on that branch: git fetch ${shellWord(snapshot.repo)} ${snapshot.ref} && git cherry-pick FETCH_HEAD`,
  });
}

export function refused(problem: string, hint: string): LaunchFailure {
  return new LaunchFailure('PUSH_REFUSED', `${problem} Nothing was pushed.`, { hint });
}
