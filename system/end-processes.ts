import { setTimeout as sleep } from 'node:timers/promises';
import { liveProcesses, type LiveProcess, type ProcessIdentity } from './process-table.ts';

/** Selects a set of processes. The descendants of a selected process are selected too. */
export interface ProcessSelector {
  /**
   * A `NAME=value` that the processes inherit in their environment. It finds daemons that have left their process
   * group.
   */
  marker?: string;
  /**
   * A file that the processes inherit as an open descriptor. It finds daemons that have overwritten their environment
   * by setting a process title.
   */
  file?: string;
  /** Leaders of process groups. The groups find processes that have cleared their environment. */
  leaders?: ProcessIdentity[];
}

const POLL_MS = 10;
const KILL_WAIT_MS = 5000;

/** Sends SIGTERM to the selected processes, and SIGKILL after `graceMs`. Returns the pids of any that survived both. */
export async function endProcesses(selector: ProcessSelector, graceMs: number): Promise<number[]> {
  const seen = new Set<string>();
  const terminated = new Set<string>();
  const killAt = performance.now() + graceMs;
  for (let delayMs = POLL_MS; ; delayMs = Math.min(delayMs * 2, 100)) {
    const members = findProcesses(selector, seen);
    if (members.length === 0 || performance.now() > killAt + KILL_WAIT_MS) return members.map(({ pid }) => pid);
    const isFirstScan = seen.size === 0;
    for (const member of members) {
      // A child that a process starts after its SIGTERM is doing cleanup, so it gets no SIGTERM while its parent lives.
      const shouldTerminate = isFirstScan || !members.some(({ pid }) => pid === member.parent);
      if (performance.now() >= killAt) signal(member.pid, 'SIGKILL');
      else if (shouldTerminate && !terminated.has(keyOf(member))) signal(member.pid, 'SIGTERM');
      if (shouldTerminate) terminated.add(keyOf(member));
      seen.add(keyOf(member));
    }
    await sleep(delayMs);
  }
}

/**
 * Lists the selected processes. `known` holds those of an earlier scan, which stay selected after their parent has
 * exited.
 */
export function findProcesses(
  { marker, file, leaders = [] }: ProcessSelector,
  known = new Set<string>(),
): LiveProcess[] {
  const table = liveProcesses().filter(({ pid }) => pid !== process.pid);
  // If a leader's pid has been reused, the process group with that id belongs to an unrelated process.
  const validLeaders = leaders.filter(
    (leader) => !table.some((candidate) => candidate.pid === leader.pid && candidate.started !== leader.started),
  );
  const isInGroup = (candidate: LiveProcess) =>
    validLeaders.some(
      (leader) =>
        candidate.group === leader.pid && candidate.boot === leader.boot && candidate.started >= leader.started,
    );
  const isMarked = (candidate: LiveProcess) =>
    (marker !== undefined && candidate.has(marker)) || (file !== undefined && candidate.holds(file));
  const members = new Set(
    table.filter((candidate) => known.has(keyOf(candidate)) || isInGroup(candidate) || isMarked(candidate)),
  );
  for (const member of members)
    for (const candidate of table) if (candidate.parent === member.pid) members.add(candidate);
  return [...members];
}

function keyOf({ pid, started }: ProcessIdentity): string {
  return `${pid}@${started}`;
}

/** Sends a signal, and ignores errors. A negative pid addresses a process group. */
export function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch {
    // The process has exited, or this user may not signal it. The next scan shows which.
  }
}
