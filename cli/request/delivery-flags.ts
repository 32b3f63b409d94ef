import type { Command } from 'commander';
import { collect } from './values.ts';

/** The flags that `apply` and `push` share. */
export function addDeliveryFlags(command: Command): Command {
  return command
    .option('-m, --message <text>', "the commit's message")
    .option('--agent-only', 'leave out the files that only setup changed, and the output files')
    .option('--commits', "keep the agent's own commits, and add one for what it left uncommitted")
    .option('--sign', 'sign the commits, and fail if that does not work without a prompt')
    .option('--protect <glob>', "a path that the work may not change, in addition to the launch's", collect)
    .option(
      '--allow <kind>',
      'deliver unsafe work of this kind: secrets, filtered, conflicts, protected or settings',
      collect,
    );
}
