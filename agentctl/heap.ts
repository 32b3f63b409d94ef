import { setFlagsFromString } from 'node:v8';

/**
 * Left alone, V8 lets a flood of output leave 70 MB of garbage. As flags of Node itself these would double its start-up,
 * which then cannot use its cache of compiled code.
 */
export function keepHeapSmall(): void {
  for (const flag of ['--semi-space-growth-factor=1', '--optimize-for-size']) setFlagsFromString(flag);
}
