import { setFlagsFromString } from 'node:v8';

/**
 * Makes V8 collect garbage sooner. By default, a large burst of output leaves 70 MB of garbage. The flags are set at
 * run time, because on Node's command line they disable its code cache and double its start-up time.
 */
export function keepHeapSmall(): void {
  for (const flag of ['--semi-space-growth-factor=1', '--optimize-for-size']) setFlagsFromString(flag);
}
