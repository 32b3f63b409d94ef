import {
  CancellationScope,
  condition,
  continueAsNew,
  defineSignal,
  getExternalWorkflowHandle,
  ParentClosePolicy,
  patched,
  setHandler,
  startChild,
  workflowInfo,
} from '@temporalio/workflow';
import type { Expectation } from '../contract/steps.ts';

/** A launch that belongs to a group. */
interface Member {
  id: string;
  runId: string;
  /**
   * When the launch's workflow started, by the Temporal server's clock, so all hosts agree on which launch is older.
   */
  startedAt: number;
  /** Whether the launch has passed its verifyHead step. */
  isVerified: boolean;
  expects?: Expectation;
  refFetch?: RefFetch;
}

/** When a verified launch saw its ref at the expected commit. */
interface RefFetch {
  hostId: string | undefined;
  /** When the fetch began, by the host's clock. */
  fetchedAt: number;
  /** By the Temporal server's clock. */
  verifiedAt: number;
}

/** The group workflow's argument. It is stored in workflow histories, so its keys must not change. */
interface GroupState {
  /** Announcements that have not been handled yet. */
  inbox: Member[];
  /** The launches that have announced themselves and have not been superseded. */
  members: Member[];
  /** The newest launch whose head was verified. */
  leader?: Member;
}

/** From a launch to the group: the launch has started, or its head has been verified. */
const announceSignal = defineSignal<[Member]>('announce');
/** From the group to a launch: stop, because the newer launch with this id replaces you. */
const supersededSignal = defineSignal<[by: string]>('superseded');
/** From the group to a launch: you are the newest verified launch, and may continue. */
const leadsSignal = defineSignal('leads');
/** From the group to a launch. It does nothing, but sending it fails if the launch has ended. */
const rollCallSignal = defineSignal('rollCall');

const ROLL_CALL_INTERVAL_MS = 3_600_000;
const ANNOUNCE_RETRY_MS = 60_000;
const MAX_ANNOUNCE_ATTEMPTS = 10;

/**
 * Decides which launch of a group continues, and stops the older ones.
 *
 * A group is a workflow so that announcements are handled one at a time: two launches that arrive together cannot stop
 * each other. The group's first launch starts this workflow. It ends when a periodic check finds no member still
 * running.
 */
export async function group(state: GroupState, rollCallMs = ROLL_CALL_INTERVAL_MS): Promise<void> {
  setHandler(announceSignal, (member) => void state.inbox.push(member));
  for (;;) {
    const next = state.inbox.shift();
    if (next) await handleAnnouncement(state, next);
    else if (workflowInfo().continueAsNewSuggested) await continueAsNew<typeof group>(state, rollCallMs);
    else if (!(await condition(() => state.inbox.length > 0, rollCallMs))) {
      const isRunning = await Promise.all(state.members.map((it) => succeeds(handleOf(it).signal(rollCallSignal))));
      state.members = state.members.filter((_, index) => isRunning[index]);
      if (state.members.length + state.inbox.length === 0) return;
    }
  }
}

/**
 * Records a member, makes it the leader if it is the newest verified one, and stops the members that the leader replaces.
 */
async function handleAnnouncement(state: GroupState, member: Member): Promise<void> {
  const members = [...state.members.filter(({ runId }) => runId !== member.runId), member];
  const isLeader = member.isVerified && !(state.leader && isReplacedBy(member, state.leader));
  if (isLeader) state.leader = member;
  const { leader } = state;
  const older = members.filter((it) => leader && isReplacedBy(it, leader));
  state.members = members.filter((it) => !older.includes(it));
  await Promise.all(older.map((it) => succeeds(handleOf(it).signal(supersededSignal, leader?.id ?? ''))));
  if (isLeader) await succeeds(handleOf(member).signal(leadsSignal));
}

/**
 * Adds the calling launch to its group. Call `becomeLeader` once the launch's head is verified: it tells the group so,
 * and waits until the group lets the launch continue.
 */
export function joinGroup(workflowId: string, expects: Expectation | undefined, onSuperseded: (by: string) => void) {
  const { workflowId: id, runId, startTime } = workflowInfo();
  let isLeader = false;
  setHandler(supersededSignal, onSuperseded);
  setHandler(leadsSignal, () => void (isLeader = true));
  setHandler(rollCallSignal, () => undefined);

  async function announce(isVerified: boolean, refFetch?: RefFetch): Promise<void> {
    const member = { id, runId, startedAt: startTime.getTime(), isVerified, expects, refFetch };
    const args: [GroupState] = [{ inbox: [member], members: [] }];
    // Signal the group's workflow, or start it if it is not running. Both calls can fail, because the workflow can end
    // or be started by another launch between them.
    for (let attempt = 0; attempt < MAX_ANNOUNCE_ATTEMPTS; attempt++) {
      if (await succeeds(getExternalWorkflowHandle(workflowId).signal(announceSignal, member))) return;
      if (await succeeds(startChild(group, { workflowId, args, parentClosePolicy: ParentClosePolicy.ABANDON }))) return;
    }
  }

  // Join immediately, so that a newer launch can also stop this one while it is still queued or cloning.
  const joined = CancellationScope.nonCancellable(() => announce(false));
  return {
    async becomeLeader(hostId: string | undefined, fetchedAt: number | undefined): Promise<void> {
      const refFetch = fetchedAt === undefined ? undefined : { hostId, fetchedAt, verifiedAt: Date.now() };
      await joined;
      do await CancellationScope.nonCancellable(() => announce(true, refFetch));
      while (!(await condition(() => isLeader, ANNOUNCE_RETRY_MS)));
    },
  };
}

/**
 * Events arrive in any order, so among launches that expect different commits at one ref, the start time says nothing.
 * The one that saw the ref last has the current commit, and one that is still waiting may yet see its own.
 */
function isReplacedBy(member: Member, leader: Member): boolean {
  const [seen, leaderSeen] = [member.refFetch, leader.refFetch];
  if (!expectOtherCommits(member, leader) || !leaderSeen || !patched('group-by-ref')) return isOlder(member, leader);
  if (!member.isVerified) return false;
  if (!seen) return isOlder(member, leader);
  if (seen.verifiedAt < leader.startedAt) return true;
  if (leaderSeen.verifiedAt < member.startedAt) return false;
  // A host fetches for one launch at a time. If the fetches of two hosts overlap, either may have read the ref last, so
  // neither launch replaces the other.
  return (seen.hostId === leaderSeen.hostId ? seen.fetchedAt : seen.verifiedAt) < leaderSeen.fetchedAt;
}

function expectOtherCommits({ expects: a }: Member, { expects: b }: Member): boolean {
  return a !== undefined && a.ref === b?.ref && !a.commit.startsWith(b.commit) && !b.commit.startsWith(a.commit);
}

function isOlder(a: Member, b: Member): boolean {
  return a.startedAt === b.startedAt ? a.runId < b.runId : a.startedAt < b.startedAt;
}

function handleOf({ id, runId }: Member) {
  return getExternalWorkflowHandle(id, runId);
}

/** Whether a call succeeds. Signalling a workflow that has ended fails, and so does starting one that is running. */
function succeeds(call: Promise<unknown>): Promise<boolean> {
  return call.then(
    () => true,
    () => false,
  );
}
