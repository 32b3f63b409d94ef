import { Command, InvalidArgumentError, Option } from 'commander';
import { packageVersion } from '../system/package.ts';
import type { Context } from './context/context.ts';
import { addDeliveryFlags } from './request/delivery-flags.ts';
import { addRequestFlags } from './request/flags.ts';
import { collect } from './request/values.ts';

type Action = (context: Context, ...args: never[]) => Promise<void>;

/** These commands have no --json flag, because their standard output belongs to the worker or to another process. */
const COMMANDS_WITHOUT_JSON = ['worker', 'exec', 'shell', 'attach'];

/** Defines the commands and their flags. A command's code is loaded only when it runs, so that `--help` is fast. */
export function createProgram(context: Context): Command {
  const program = new Command('slipway')
    .description('Launch a coding agent on exactly the commit that was asked for.')
    .version(packageVersion())
    .exitOverride()
    .configureOutput({ outputError: () => undefined });

  const add = (usage: string, description: string, load: () => Promise<{ default: Action }>) => {
    const command = program.command(usage).description(description);
    if (!COMMANDS_WITHOUT_JSON.includes(command.name()))
      command.option('--json', 'print one JSON value, and nothing else, on standard output');
    return command.action(async (...args: unknown[]) => {
      await (await load()).default(context, ...(args as never[]));
    });
  };

  addRequestFlags(
    add(
      'run',
      "start a launch, show its steps and the agent's output, and wait for it to end",
      () => import('./commands/run.ts'),
    ),
  );
  addRequestFlags(
    add('launch', 'start a launch, and return once the agent is running', () => import('./commands/launch.ts')),
  );
  addRequestFlags(
    add('resume <id>', 'run a finished launch again, in its workspace', () => import('./commands/resume.ts')),
  )
    .option(
      '--sync [base]',
      'fetch the selection again and merge the work onto its new tip; with `base`, merge the base into the work',
    )
    .option('--no-check', "drop the launch's check")
    .option('--no-publish', 'drop what the launch publishes');
  addRequestFlags(
    add(
      'rerun <id>',
      'start a new launch with the same request, on the same commit; flags override it',
      () => import('./commands/rerun.ts'),
    ),
  );
  addRequestFlags(
    add('warm', 'create spare workspaces for launches like this one', () => import('./commands/warm.ts')).option(
      '--count <count>',
      "how many spares to keep ready on each host (default: the worker's spares.count)",
      parseCount,
    ),
  );
  add('wait <ids...>', 'wait until launches have ended', () => import('./commands/wait.ts')).option(
    '--any',
    'return with the first launch that ends, or that waits for an answer (exit status 4)',
  );
  add(
    'send <id> <text>',
    'give a running launch a message, as its next turn; - reads standard input',
    () => import('./commands/send.ts'),
  )
    .option('--now', 'interrupt the current turn first')
    .option('--key <key>', 'makes the command safe to repeat: a run takes one message with this key');
  add('approve <id> <question>', 'allow the call that an agent is asking about', () => import('./commands/approve.ts'));
  add('deny <id> <question>', 'refuse the call that an agent is asking about', () => import('./commands/deny.ts'));
  add('status <id>', 'show a launch', () => import('./commands/status.ts'));
  add('list', 'list launches, newest first', () => import('./commands/list.ts'))
    .option('--state <state>', 'only launches in this state: preparing, running, completed, failed or stopped')
    .option('--repo <repo>', 'only launches of this repository')
    .option('--owner <name>', 'only launches with this owner')
    .option('--label <name=value>', 'only launches with this label', collect)
    .option('--since <duration>', 'only launches whose latest run started within this time, such as 1h')
    .option('--watch', 'keep the table up to date, with the launches that need input first')
    .option('--limit <count>', 'the maximum number of launches to list', parseCount, 50)
    .option('--after <cursor>', 'continue from the cursor that the previous page printed');
  add('logs <id> [others...]', 'print the output of the scripts and the agent', () => import('./commands/logs.ts'))
    .option('-f, --follow', 'keep printing new output until the launch has ended')
    .option('--timestamps', 'begin each line with the time at which it was printed')
    .option('--raw', "print a named agent's raw events instead of their readable form");
  add(
    'stop <ids...>',
    'stop launches, every process that they started, and their applies and pushes',
    () => import('./commands/stop.ts'),
  ).option('--force', 'also end a slow snapshot or cleanup script; the workspace then stays');
  add('diff <id>', "show a launch's work against the commit that it started from", () => import('./commands/diff.ts'))
    .option('--stat', 'only list the changed files')
    .option('--agent-only', 'leave out what only setup changed, the output files, and what came from upstream');
  add('snapshot <id>', "take a new snapshot of a finished launch's workspace", () => import('./commands/snapshot.ts'));
  addDeliveryFlags(
    add('apply <id>', "apply a launch's work to a checkout, as one commit", () => import('./commands/apply.ts')),
  )
    .option(
      '--into <repo>',
      "the checkout to apply to (default: the launch's repo if it is a checkout, else the current checkout)",
    )
    .option('--onto <branch>', 'the branch to commit to (default: the current branch)')
    .option('--verify <command>', 'apply only if this command succeeds in a temporary checkout of the result')
    .option('--hooks', "run the checkout's commit hooks")
    .option('--uncommitted', 'merge into the working files, and make no commit');
  addDeliveryFlags(
    add('push <id>', "push a launch's work to its branch, as one commit", () => import('./commands/push.ts')),
  )
    .option('--branch <name>', "the remote branch to push to (default: the launch's own)")
    .option('--verify <command>', 'push only if this command succeeds in a temporary checkout of the result')
    .option('--open-pr', 'also open a pull request, or find the existing one, and print its URL')
    .option('--title <text>', "a new pull request's title (default: the message's first line)")
    .option('--body-file <file>', "a file with a new pull request's text, or - for standard input")
    .option('--draft', 'open the pull request as a draft');
  add(
    'publish <id>',
    'try again to publish what a launch was to publish',
    () => import('./commands/publish.ts'),
  ).option(
    '--allow <kind>',
    'publish unsafe work of this kind: secrets, filtered, conflicts, protected or settings',
    collect,
  );
  add('exec <id>', "run a command in a launch's workspace, with its environment", () => import('./commands/exec.ts'))
    .usage('[options] <id> -- command...')
    .option('--env <name=value>', "set an environment variable, overriding the launch's value", collect);
  add(
    'shell <id>',
    "open a terminal in a launch's workspace, with its environment",
    () => import('./commands/shell.ts'),
  )
    .usage('[options] <id> [-- command...]')
    .option('--env <name=value>', "set an environment variable, overriding the launch's value", collect);
  add(
    'attach <id>',
    "attach to an interactive agent's terminal; Ctrl-] detaches",
    () => import('./commands/attach.ts'),
  );
  add('rm <ids...>', 'remove launches with their workspaces, and free their ids', () => import('./commands/rm.ts'))
    .option('--force', 'remove a launch even if its work was not applied')
    .option('--stop', 'stop a running launch first');
  add('gc', 'remove old launches, except those with work that exists nowhere else', () => import('./commands/gc.ts'))
    .option('--older-than <duration>', 'only launches that ended at least this long ago (default: 7d)')
    .option('--dry-run', 'only list what would be removed')
    .option('--snapshots', 'also drop the old snapshots of removed launches');
  add('usage', 'add up launches, time, tokens and dollars, over all hosts', () => import('./commands/usage.ts'))
    .option('--since <duration>', 'only runs that are open, or that ended within this time, such as 7d')
    .option('--by <what>', 'repo (the default), owner, agent or label:KEY');
  add('du', 'show what uses the disk of each host, and what gc would free', () => import('./commands/du.ts')).option(
    '--older-than <duration>',
    'as for gc (default: 7d)',
  );
  add('hosts [action] [host]', 'list the hosts, retire one, or declare one gone', () => import('./commands/hosts.ts'))
    .usage('[options] [drain <host> | forget <host>]')
    .option('--undo', 'with drain: let the host take new launches again');
  add('history <id>', "print a launch's workflow history as JSON", () => import('./commands/history.ts'));
  add('replay [files...]', 'replay histories against this build', () => import('./commands/replay.ts')).option(
    '--query <query>',
    "replay the server's histories that match this Temporal list query",
  );
  add('worker', 'run a worker in the foreground', () => import('./commands/worker.ts')).addOption(
    new Option('--log-format <format>', 'default: text on a terminal, else json').choices(['text', 'json']),
  );
  add('up', 'start the embedded Temporal server, its UI and a worker', () => import('./commands/up.ts')).option(
    '--restart',
    'restart the server and the worker with the current environment; agents keep running',
  );
  add('down', 'stop the embedded stack; agents keep running', () => import('./commands/down.ts'));
  add('doctor', 'check the setup, and say how to fix any problems', () => import('./commands/doctor.ts'));
  return program;
}

function parseCount(value: string): number {
  if (!/^[1-9]\d*$/.test(value)) throw new InvalidArgumentError('It must be 1 or more.');
  return Number(value);
}
