import {
  CancellationScope,
  condition,
  continueAsNew,
  defineSignal,
  getExternalWorkflowHandle,
  ParentClosePolicy,
  setHandler,
  startChild,
  workflowInfo,
} from '@temporalio/workflow';

interface Member {
  id: string;
  runId: string;
  /** By the server's clock, so that no two hosts disagree on which launch is older. */
  startedAt: number;
  isVerified: boolean;
}

interface GroupState {
  inbox: Member[];
  members: Member[];
  /** The newest launch whose head was verified. */
  leader?: Member;
}

const announce = defineSignal<[Member]>('announce');
const superseded = defineSignal<[by: string]>('superseded');
const leads = defineSignal('leads');
const rollCall = defineSignal('rollCall');

const ROLL_CALL_MS = 3_600_000;
const ASK_AGAIN_MS = 60_000;
const MOST_TRIES = 10;

/**
 * The one place that decides which launch of a group goes on. It hears of them one at a time, so two that arrive
 * together cannot each stop the other. The first launch starts it, and it ends when a roll call finds none left.
 */
export async function group(state: GroupState, rollCallMs = ROLL_CALL_MS): Promise<void> {
  setHandler(announce, (member) => void state.inbox.push(member));
  for (;;) {
    const next = state.inbox.shift();
    if (next) await hear(state, next);
    else if (workflowInfo().continueAsNewSuggested) await continueAsNew<typeof group>(state, rollCallMs);
    else if (!(await condition(() => state.inbox.length > 0, rollCallMs))) {
      const answers = await Promise.all(state.members.map((it) => succeeds(handleOf(it).signal(rollCall))));
      state.members = state.members.filter((_, index) => answers[index]);
      if (state.members.length + state.inbox.length === 0) return;
    }
  }
}

async function hear(state: GroupState, member: Member): Promise<void> {
  const members = [...state.members.filter(({ runId }) => runId !== member.runId), member];
  const isLeader = member.isVerified && !(state.leader && isOlder(member, state.leader));
  if (isLeader) state.leader = member;
  const { leader } = state;
  const older = members.filter((it) => leader && isOlder(it, leader));
  state.members = members.filter((it) => !older.includes(it));
  await Promise.all(older.map((it) => succeeds(handleOf(it).signal(superseded, leader?.id ?? ''))));
  if (isLeader) await succeeds(handleOf(member).signal(leads));
}

/** Enters the calling launch in its group. `lead` says that its head is verified, and waits until it may go on. */
export function joinGroup(workflowId: string, onSuperseded: (by: string) => void) {
  const { workflowId: id, runId, startTime } = workflowInfo();
  let mayGoOn = false;
  setHandler(superseded, onSuperseded);
  setHandler(leads, () => void (mayGoOn = true));
  setHandler(rollCall, () => undefined);

  async function tell(isVerified: boolean): Promise<void> {
    const member = { id, runId, startedAt: startTime.getTime(), isVerified };
    const args: [GroupState] = [{ inbox: [member], members: [] }];
    // The group's workflow can end, or be started by another launch, between the one try and the other.
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      if (await succeeds(getExternalWorkflowHandle(workflowId).signal(announce, member))) return;
      if (await succeeds(startChild(group, { workflowId, args, parentClosePolicy: ParentClosePolicy.ABANDON }))) return;
    }
  }

  // At once, so that a launch which is still waiting or cloning is stopped too.
  const joined = CancellationScope.nonCancellable(() => tell(false));
  return {
    async lead(): Promise<void> {
      await joined;
      do await CancellationScope.nonCancellable(() => tell(true));
      while (!(await condition(() => mayGoOn, ASK_AGAIN_MS)));
    },
  };
}

function isOlder(one: Member, other: Member): boolean {
  return one.startedAt === other.startedAt ? one.runId < other.runId : one.startedAt < other.startedAt;
}

function handleOf({ id, runId }: Member) {
  return getExternalWorkflowHandle(id, runId);
}

/** A signal to a workflow that has ended fails, and so does the start of one that runs. */
function succeeds(call: Promise<unknown>): Promise<boolean> {
  return call.then(
    () => true,
    () => false,
  );
}
