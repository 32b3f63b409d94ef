import { commandLine } from '../../../contract/command-line.ts';
import { LaunchFailure } from '../../../contract/failure.ts';
import { repoIdentity } from '../../../contract/repo.ts';
import { quoted } from '../../../contract/text.ts';
import { settleAll } from '../../../system/promises.ts';
import { findOriginAddress, openRemote, type Remote, type RemoteAddress } from '../../delivery/remote.ts';
import type { Scratch } from '../../delivery/scratch.ts';
import { guardedCheckoutOf } from '../../delivery/setting-digests.ts';
import { withoutLogin } from '../../git/checkout-remote.ts';
import type { GitTools } from '../../git/git.ts';
import { branchMapping, fetchArguments } from '../../git/refspecs.ts';
import { readRef } from '../../git/repository.ts';
import { checkoutOf, pushBranchOf, type RunState } from '../../records/run-state.ts';

export interface PushDestination {
  /** The remote's address, without any login. */
  remote: string;
  branch: string;
  /** Whether it is the branch that the launch pushes to by default. */
  isOwnBranch: boolean;
  address: RemoteAddress;
}

/** Where a push goes. `requestedBranch` replaces the launch's own branch, under the same refusals. */
export async function findPushDestination(
  tools: GitTools,
  state: RunState,
  requestedBranch: string | undefined,
): Promise<PushDestination> {
  const { id, request, record } = state;
  const { contribution, pr } = request;
  const applyHint = `\`${commandLine('apply', id)}\` takes the work into a checkout.`;
  if (!contribution && pr !== undefined) {
    throw pushRefused(
      `The launch ${id} selected pull request #${pr}, which is read-only.`,
      `Launch it as a \`contribution\` to push to it. ${applyHint}`,
    );
  }
  const ownBranch = contribution?.headBranch ?? pushBranchOf(state);
  const branch = requestedBranch ?? ownBranch;
  // On another branch, CI may run the pull request's code with secrets that the pull request itself does not get.
  if (contribution && branch !== ownBranch) {
    const problem = `The work of a contribution goes only to its own branch, ${quoted(ownBranch)}.`;
    throw pushRefused(problem, `Leave --branch out. ${applyHint}`);
  }
  const address = contribution
    ? { url: contribution.sourceUrl, isPushUrl: false, checkout: await guardedCheckoutOf(tools.machine, state) }
    : await findOriginAddress(tools, state, 'push');
  if (!address) throw pushRefused(`${request.repo} has no remote named origin.`, applyHint);
  const isOrigin = !contribution || repoIdentity(address.url) === repoIdentity(record.origin ?? '');
  if (isOrigin && branch === checkoutOf(state).base.branch)
    throw pushRefused(`The branch ${quoted(branch)} is the launch's base, which is never pushed to.`, applyHint);
  return { remote: withoutLogin(address.url), branch, isOwnBranch: branch === ownBranch, address };
}

/** Sets the destination's remote up in a scratch repository. */
export function openDestination(scratch: Scratch, { request, record }: RunState, { address }: PushDestination) {
  return openRemote(scratch, address, request.contribution && record.origin);
}

/** The current tip of the remote's branch. Undefined if the branch does not exist. */
export async function fetchTip({ name, repository }: Remote, branch: string): Promise<string | undefined> {
  const mapping = branchMapping(branch);
  // With `pushInsteadOf`, a push goes elsewhere than a fetch, and the tip must come from there.
  const urlOf = (...flags: string[]) => repository.runWithHostConfig(['remote', 'get-url', ...flags, 'origin']);
  const [fetchUrl, pushUrl] = await settleAll([urlOf(), urlOf('--push')]);
  await repository.runRemote(name, fetchArguments(pushUrl === fetchUrl ? 'origin' : pushUrl, [mapping]));
  return readRef(repository, mapping.local);
}

export function pushRefused(problem: string, hint: string): LaunchFailure {
  return new LaunchFailure('PUSH_REFUSED', `${problem} Nothing was pushed.`, { hint });
}
