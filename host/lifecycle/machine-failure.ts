import type { Failure } from '../../contract/result.ts';
import type { Run } from '../context/run-context.ts';
import type { Link } from '../machines/link.ts';
import { remoteMachine } from '../machines/remote-machine.ts';

/** Where control groups, of version 2 and of version 1, count them. */
const COUNTERS = ['/sys/fs/cgroup/memory.events', '/sys/fs/cgroup/memory/memory.oom_control'];

/** How many processes the kernel has killed for the memory limit of a launch's own machine. */
export async function countMemoryKills(link: Link, signal: AbortSignal): Promise<number> {
  if (!link.carrier.machines) return 0;
  const machine = remoteMachine(link, signal);
  const texts = await Promise.all(COUNTERS.map((path) => machine.read(path).catch(() => undefined)));
  return Number(/^oom_kill (\d+)$/m.exec(texts.join('\n'))?.[1] ?? 0);
}

/** The failure of a step, with what befell its machine during the run, where that is the cause. */
export async function explainedByMachine(
  { id, place: { link }, own, request, signal }: Run,
  failure: Failure,
): Promise<Failure> {
  const isDeath = /^(?:SETUP|AGENT|CLONE|CHECKOUT)_FAILED$|^PROCESS_LOST$/.test(failure.code);
  if (!link || !isDeath) return failure;
  const since = Object.values(own.steps)[0]?.startedAt ?? 0;
  const isLost = failure.code === 'PROCESS_LOST';
  if (isLost && link.remade.at >= since) {
    return {
      ...failure,
      message: `The launch's machine ${link.remade.after}. Its workspace is on a volume, and was kept.`,
    };
  }
  // A machine that starts again by itself has a new count.
  const state = isLost ? await link.carrier.machines?.revive(id).catch(() => undefined) : undefined;
  const hasRestarted = Math.max(link.outOfMemoryAt, state?.outOfMemoryAt ?? 0) >= since;
  if (!hasRestarted && (await countMemoryKills(link, signal)) <= (own.memoryKills ?? 0)) return failure;
  const what = hasRestarted
    ? 'all of its processes were killed. No file of the workspace is lost.'
    : `a process was killed. ${failure.message}`;
  return {
    ...failure,
    code: 'OUT_OF_MEMORY',
    message: `The launch's machine ran out of memory, and ${what}`,
    hint: `Raise the limit in executors.${request.executor}. A container or pod that is kept has the old one: delete it, and a resume makes it anew from the snapshot.`,
  };
}
