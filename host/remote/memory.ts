import type { Failure } from '../../contract/result.ts';
import type { Run } from '../runs/run.ts';
import type { Link } from './link.ts';
import { remoteMachine } from './proxy.ts';

/** Where control groups, of version 2 and of version 1, count them. */
const COUNTERS = ['/sys/fs/cgroup/memory.events', '/sys/fs/cgroup/memory/memory.oom_control'];

/** How many processes the kernel has killed for the memory limit of a launch's own machine. */
export async function countMemoryKills(link: Link, signal: AbortSignal): Promise<number> {
  if (!link.carrier.machines) return 0;
  const machine = remoteMachine(link, signal);
  const texts = await Promise.all(COUNTERS.map((path) => machine.read(path).catch(() => undefined)));
  return Number(/^oom_kill (\d+)$/m.exec(texts.join('\n'))?.[1] ?? 0);
}

/** The failure of a step, as a lack of memory where that is its cause. */
export async function explainedByMemory(
  { id, place: { link }, own, request, signal }: Run,
  failure: Failure,
): Promise<Failure> {
  const isDeath = /^(?:SETUP|AGENT|CLONE|CHECKOUT)_FAILED$|^PROCESS_LOST$/.test(failure.code);
  if (!link || !isDeath) return failure;
  // A machine that starts again by itself has a new count.
  const state =
    failure.code === 'PROCESS_LOST' ? await link.carrier.machines?.revive(id).catch(() => undefined) : undefined;
  if (
    !link.wasOutOfMemory &&
    !state?.wasOutOfMemory &&
    (await countMemoryKills(link, signal)) <= (own.memoryKills ?? 0)
  )
    return failure;
  return {
    ...failure,
    code: 'OUT_OF_MEMORY',
    message: `The launch's machine ran out of memory, and a process was killed for that. ${failure.message}`,
    hint: `Raise the limit in executors.${request.executor}. A container or pod that is kept has the old limit: delete it, and a resume makes it anew from the snapshot.`,
  };
}
