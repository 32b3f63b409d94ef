import { setFlagsFromString } from 'node:v8';

/**
 * Makes V8 collect garbage sooner. By default, a large burst of output leaves 70 MB of garbage. The flags are set at
 * run time, because on Node's command line they disable its code cache and double its start-up time.
 */
export function keepHeapSmall(): void {
  for (const flag of ['--semi-space-growth-factor=1', '--optimize-for-size']) setFlagsFromString(flag);
}

const MEMORY_POLL_MS = 10_000;

/** Calls `keepHeapSmall` once the process has grown to this size. That costs 3% of speed, which a smaller process need not pay. */
export function keepHeapSmallAbove(residentBytes: number): void {
  const timer = setInterval(() => {
    if (process.memoryUsage.rss() < residentBytes) return;
    clearInterval(timer);
    keepHeapSmall();
  }, MEMORY_POLL_MS).unref();
}
