import type { Link } from './link.ts';
import { remoteMachine } from './remote-machine.ts';

/** The files in which cgroups v2 and v1 count out-of-memory kills. */
const COUNTERS = ['/sys/fs/cgroup/memory.events', '/sys/fs/cgroup/memory/memory.oom_control'];

/** How many processes the kernel has killed for exceeding the memory limit of a launch's own machine. */
export async function countMemoryKills(link: Link, signal: AbortSignal): Promise<number> {
  // A sandbox has no cgroup of its own.
  if (!link.driver.machines || link.driver.installation) return 0;
  const machine = remoteMachine(link, { signal });
  const texts = await Promise.all(COUNTERS.map((path) => machine.read(path).catch(() => undefined)));
  return Number(/^oom_kill (\d+)$/m.exec(texts.join('\n'))?.[1] ?? 0);
}
