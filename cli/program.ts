import { Command, InvalidArgumentError, Option } from 'commander';
import { packageVersion } from '../system/package.ts';
import type { Context } from './context/context.ts';
import { addRequestFlags, collect } from './request/flags.ts';

type Action = (context: Context, ...args: never[]) => Promise<void>;

/** Their standard output is someone else's. */
const WITHOUT_JSON = ['worker', 'exec', 'shell', 'attach'];

/** The commands and their flags. Each one's code is loaded when it runs, so that `--help` loads none. */
export function createProgram(context: Context): Command {
  const program = new Command('slipway')
    .description('Launch a coding agent on exactly the commit that was asked for.')
    .version(packageVersion())
    .exitOverride()
    .configureOutput({ outputError: () => undefined });

  const add = (usage: string, description: string, load: () => Promise<{ default: Action }>) => {
    const command = program.command(usage).description(description);
    if (!WITHOUT_JSON.includes(command.name()))
      command.option('--json', 'print one JSON value, and nothing else, on standard output');
    return command.action(async (...args: unknown[]) => {
      await (await load()).default(context, ...(args as never[]));
    });
  };

  addRequestFlags(
    add('run', "launch, show the steps and the agent's output, and wait", () => import('./commands/run.ts')),
  );
  addRequestFlags(add('launch', 'launch, and return once the agent runs', () => import('./commands/launch.ts')));
  addRequestFlags(
    add('resume <id>', 'run a finished launch again, in its workspace', () => import('./commands/resume.ts')),
  );
  addRequestFlags(
    add('warm', 'make spare workspaces for launches like this one', () => import('./commands/warm.ts')).option(
      '--count <count>',
      "how many are to wait on each host (default: the worker's spares.count)",
      count,
    ),
  );
  add('wait <ids...>', 'wait until launches have ended', () => import('./commands/wait.ts'));
  add('status <id>', 'show a launch', () => import('./commands/status.ts'));
  add('list', 'list the launches, the latest first', () => import('./commands/list.ts'))
    .option('--state <state>', 'only preparing, running, completed, failed or stopped ones')
    .option('--repo <repo>', 'only those of this repository')
    .option('--owner <name>', 'only those of this owner')
    .option('--label <name=value>', 'only those with this label', collect)
    .option('--limit <count>', 'the most to list', count, 50)
    .option('--after <cursor>', 'go on from the page before');
  add('logs <id>', 'print what the scripts and the agent printed', () => import('./commands/logs.ts'))
    .option('-f, --follow', 'go on until the launch has ended')
    .option('--raw', "a named agent's events as it printed them");
  add('stop <ids...>', 'stop launches, with all that they started', () => import('./commands/stop.ts'));
  add(
    'diff <id>',
    "show a launch's work against the commit that it started from",
    () => import('./commands/diff.ts'),
  ).option('--stat', 'only the files');
  add('apply <id>', "take a launch's work into a checkout, as one commit", () => import('./commands/apply.ts'))
    .option('--into <repo>', "the checkout (default: the launch's repo where that is one, else this one)")
    .option('--onto <branch>', 'the branch (default: the current one)')
    .option('-m, --message <text>', "the commit's message")
    .option('--verify <command>', 'apply only if this passes, in a temporary checkout of the result')
    .option('--uncommitted', 'merge into the working files, and make no commit');
  add('push <id>', "push a launch's work to its branch, as one commit", () => import('./commands/push.ts'))
    .option('-m, --message <text>', "the commit's message")
    .option('--verify <command>', 'push only if this passes, in a temporary checkout of the result')
    .option('--open-pr', 'also open the GitHub pull request, or find it, and print its address')
    .option('--title <text>', "a new pull request's title (default: the message's first line)")
    .option('--body-file <file>', "a file with a new pull request's text, or - for standard input");
  add('exec <id>', "run a command in a launch's workspace, with its environment", () => import('./commands/exec.ts'))
    .usage('[options] <id> -- command...')
    .option('--env <name=value>', "set a variable, over the launch's", collect);
  add(
    'shell <id>',
    "open a terminal in a launch's workspace, with its environment",
    () => import('./commands/shell.ts'),
  )
    .usage('[options] <id> [-- command...]')
    .option('--env <name=value>', "set a variable, over the launch's", collect);
  add('attach <id>', "join an interactive agent's terminal; Ctrl-] detaches", () => import('./commands/attach.ts'));
  add(
    'rm <ids...>',
    'remove launches with their workspaces, and free their ids',
    () => import('./commands/rm.ts'),
  ).option('--force', 'also where work was not applied');
  add('gc', 'remove old launches that hold no work of their own', () => import('./commands/gc.ts'))
    .option('--older-than <duration>', 'only those that ended this long ago (default: 7d)')
    .option('--dry-run', 'only say what would be removed')
    .option('--snapshots', 'also drop the old snapshots of removed launches');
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
    'restart them, with this environment; running agents go on',
  );
  add('down', 'stop the embedded stack; running agents go on', () => import('./commands/down.ts'));
  add('doctor', 'check the set-up, and say how to mend it', () => import('./commands/doctor.ts'));
  return program;
}

function count(value: string): number {
  if (!/^[1-9]\d*$/.test(value)) throw new InvalidArgumentError('It must be 1 or more.');
  return Number(value);
}
