import { commandLine } from '../../../contract/command-line.ts';
import { LaunchFailure } from '../../../contract/failure.ts';
import type { PushOptions } from '../../../contract/operations.ts';
import { quoted, shellWord } from '../../../contract/text.ts';
import { sourceCheckoutOf } from '../../checkout/source-checkout.ts';
import type { RunContext } from '../../context/run-context.ts';
import { createCommitter } from '../../delivery/committer.ts';
import { findLastPublished } from '../../delivery/last-published.ts';
import { prepareDelivery, type DeliverySource, type PreparedDelivery } from '../../delivery/prepare-delivery.ts';
import type { Scratch } from '../../delivery/scratch.ts';
import { findChangedSettings } from '../../delivery/setting-digests.ts';
import type { LaunchRecord } from '../../records/record.ts';
import { checkoutOf } from '../../records/run-state.ts';
import { fetchTip, openDestination, pushRefused, type PushDestination } from './destination.ts';

/** What a push will do. */
export interface PushPlan extends Partial<PreparedDelivery> {
  /** The remote branch's tip, or the commit that a new branch starts from. */
  from: string;
  isNewBranch: boolean;
}

interface PushInput {
  source: DeliverySource;
  /** The upstream commits that origin has. */
  onOrigin: string[];
  scratch: Scratch;
  destination: PushDestination;
  options: PushOptions & { message: string };
}

/** The last push of this launch to a destination. */
export function lastPushTo({ pushed = [] }: LaunchRecord, { branch, isOwnBranch }: PushDestination) {
  return pushed.findLast((push) => push.branch === (isOwnBranch ? undefined : branch));
}

/** Creates a commit on the remote branch's tip, with what has changed since the last push. It pushes nothing. */
export async function planPush(run: Pick<RunContext, 'state' | 'signal'>, input: PushInput): Promise<PushPlan> {
  const { state, signal } = run;
  const { id, record, request } = state;
  const { source, scratch, destination, options } = input;
  const { snapshot } = source;
  const { branch, isOwnBranch } = destination;
  const { head, base } = checkoutOf(state);
  const lastPush = lastPushTo(record, destination);
  const { tree: lastTree, upstream: lastUpstream = [] } = { ...lastPush, ...lastPush?.delivery };
  const isRepeat = !options.agentOnly && lastTree === snapshot.tree && lastUpstream.join() === source.upstream.join();
  if (lastPush && isRepeat) return { from: lastPush.commit, isNewBranch: false };

  const remote = await openDestination(scratch, state, destination);
  const tip = await fetchTip(remote, branch);
  const published = isOwnBranch ? snapshot.published : undefined;
  const wasSelected = isOwnBranch && (request.contribution !== undefined || request.branch !== undefined);
  if (tip === undefined && (lastPush || published || wasSelected)) {
    throw pushRefused(
      `${destination.remote} no longer has the branch ${quoted(branch)}, and Slipway does not recreate it.`,
      `Its pull request may have been merged. \`${commandLine('apply', id)}\` takes the work into a checkout.`,
    );
  }
  // With `dirty`, `head` is a private commit of the user's uncommitted work, which must not be published.
  const from = tip ?? (request.dirty ? base.commit : head);

  const warnings: string[] = [];
  const checkout = await sourceCheckoutOf(scratch.machine, request);
  const committer = await createCommitter(scratch, {
    checkout,
    base: remote.entries,
    mustSign: options.sign ?? false,
    errorCode: 'PUSH_FAILED',
    state,
    signal,
    warn: (warning) => void warnings.push(warning),
  });
  const delivered = await findLastPublished(scratch.repository, { head, tip: from, published, lastPush });
  const prepared = await prepareDelivery(
    scratch,
    source,
    {
      verb: 'pushed',
      target: { tip: from, takesParents: true, delivered },
      committer,
      knownUpstream: input.onOrigin,
      deliveredHeads: lastPush?.delivery?.heads ?? [],
      texts: { "the pull request's title": options.title, "the pull request's text": options.body },
      inspect: async () => ({
        settings: committer.isSigning && checkout ? await findChangedSettings(scratch.git, state, ['signing']) : [],
      }),
      conflict: (paths, hint) => pushConflict(source, destination, paths, hint),
    },
    options,
  );
  const isNewBranch = tip === undefined;
  // A new branch that would hold nothing but upstream's commits is not worth creating.
  const to =
    isNewBranch && prepared.changes.fileCount === 0 && input.onOrigin.includes(prepared.to ?? '')
      ? undefined
      : prepared.to;
  return { ...prepared, to, from, isNewBranch, warnings: [...prepared.warnings, ...warnings] };
}

function pushConflict(
  { state, snapshot }: DeliverySource,
  { remote, branch, isOwnBranch }: PushDestination,
  paths: string,
  hint?: string,
) {
  const message = `The work conflicts with the branch ${quoted(branch)} of ${remote}, in ${paths}. Nothing was pushed.`;
  const command = `git fetch ${shellWord(snapshot.repo)} ${snapshot.ref} && git cherry-pick FETCH_HEAD`;
  const sync = isOwnBranch ? `\`${commandLine('resume', state.id, '--sync')}\` has the agent resolve it. ` : '';
  return new LaunchFailure('PUSH_CONFLICT', message, {
    hint:
      hint ?? `\`${commandLine('diff', state.id)}\` shows it. ${sync}To resolve it by hand, on that branch: ${command}`,
  });
}
