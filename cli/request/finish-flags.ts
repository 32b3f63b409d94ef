// The flags for what follows the agent's turn: the check, and publishing.
import type { Command } from 'commander';
import { collect } from './values.ts';

export interface FinishFlags {
  check?: string | false;
  attempts?: string;
  checkTimeout?: string;
  outputSchema?: string[];
  publish?: boolean;
  publishBranch?: string | true;
  publishPr?: boolean;
  publishReview?: string;
  publishStatus?: string;
  message?: string;
  title?: string;
  bodyFile?: string;
  draft?: boolean;
  prLabel?: string[];
}

export function addFinishFlags(command: Command): void {
  command
    .option('--check <script>', 'a shell script that the work must pass after each turn of the agent')
    .option('--attempts <count>', 'how many turns the agent has to pass the check (default: 1)')
    .option('--check-timeout <duration>', "the check's deadline (default: that of --setup-timeout)")
    .option(
      '--output-schema <path=file>',
      'require this output, as JSON that is valid for the JSON Schema in that file',
      collect,
    )
    .option('--publish-branch [name]', "push the agent's changes to this branch (default: the launch's own)")
    .option('--publish-pr', "push the agent's changes, and open a pull request or find the open one")
    .option('-m, --message <text>', "the published commit's message")
    .option('--title <text>', "a new pull request's title")
    .option('--body-file <file>', "a file with a new pull request's text (default: the agent's last message)")
    .option('--draft', 'open the pull request as a draft')
    .option('--pr-label <name>', 'a label for a new pull request', collect)
    .option(
      '--publish-review <source>',
      "post a review on the pull request: `message` for the agent's last message, or the path of a file that it writes",
    )
    .option('--publish-status <name>', 'set a commit status: pending, and then the outcome');
}
