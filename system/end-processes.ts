import { setTimeout as sleep } from 'node:timers/promises';
import { liveProcesses, type LiveProcess, type ProcessIdentity } from './process-table.ts';

export interface ProcessSelector {
  /** A `NAME=value` that every member inherits. It finds daemons, which have left their group. */
  marker?: string;
  /** A file that every member inherits open. It finds daemons that have written a title over their environment. */
  file?: string;
  /** Leaders of process groups. They find the members that have cleared their environment. */
  leaders?: ProcessIdentity[];
}

const POLL_MS = 10;
const KILL_WAIT_MS = 5000;

/** Sends TERM to a family of processes, and KILL after `graceMs`. Returns the ids of any that outlived both. */
export async function endProcesses(family: ProcessSelector, graceMs: number): Promise<number[]> {
  const seen = new Set<string>();
  const told = new Set<string>();
  const killAt = performance.now() + graceMs;
  for (let pause = POLL_MS; ; pause = Math.min(pause * 2, 100)) {
    const members = findProcesses(family, seen);
    if (members.length === 0 || performance.now() > killAt + KILL_WAIT_MS) return members.map(({ pid }) => pid);
    const isFirstLook = seen.size === 0;
    for (const member of members) {
      // What a process starts after its TERM is its way of cleaning up, and is left to finish.
      const isDue = isFirstLook || !members.some(({ pid }) => pid === member.parent);
      if (performance.now() >= killAt) signal(member.pid, 'SIGKILL');
      else if (isDue && !told.has(keyOf(member))) signal(member.pid, 'SIGTERM');
      if (isDue) told.add(keyOf(member));
      seen.add(keyOf(member));
    }
    await sleep(pause);
  }
}

/** `known` are members of an earlier look, which stay members when the parent that linked them has gone. */
export function findProcesses(
  { marker, file, leaders = [] }: ProcessSelector,
  known = new Set<string>(),
): LiveProcess[] {
  const table = liveProcesses().filter(({ pid }) => pid !== process.pid);
  // Once another process has a leader's id, the group of that number is a stranger's.
  const ours = leaders.filter((leader) => !table.some((it) => it.pid === leader.pid && it.started !== leader.started));
  const isInGroup = (it: LiveProcess) =>
    ours.some((leader) => it.group === leader.pid && it.boot === leader.boot && it.started >= leader.started);
  const isMarked = (it: LiveProcess) =>
    (marker !== undefined && it.has(marker)) || (file !== undefined && it.holds(file));
  const members = new Set(table.filter((it) => known.has(keyOf(it)) || isInGroup(it) || isMarked(it)));
  for (const member of members) for (const it of table) if (it.parent === member.pid) members.add(it);
  return [...members];
}

function keyOf({ pid, started }: ProcessIdentity): string {
  return `${pid}@${started}`;
}

/** A negative id is a group's. */
export function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch {
    // It has ended, or is not ours to end: the next look tells which.
  }
}
