import { CommanderError } from 'commander';
import { LaunchFailure } from '../contract/failure.ts';
import { errorCode } from '../system/files.ts';
import { createOutput } from './io/output.ts';
import { createProgram } from './program.ts';

/** The commands that take another command after `--`, with its name in a message. */
const TRAILING_COMMANDS = new Map<string | undefined, string>([
  ...['run', 'launch', 'resume', 'rerun'].map((name) => [name, "agent's command"] as const),
  ...['exec', 'shell'].map((name) => [name, 'command'] as const),
]);

/** Runs the command line, and sets the exit status. */
export async function start(argv: string[]): Promise<void> {
  const { slipwayArgs, operands, command } = splitArguments(argv);
  const output = createOutput(slipwayArgs.includes('--json'));

  for (const stream of [process.stdout, process.stderr]) {
    stream.on('error', (error) => {
      // A worker goes on without its log. On a full disk, it is needed to free space.
      if (slipwayArgs[0] === 'worker') return;
      // EPIPE means that the reader closed the pipe, as in `slipway logs ID | head`. Exit with 141, as SIGPIPE would.
      process.exit(errorCode(error) === 'EPIPE' ? 141 : 1);
    });
  }

  try {
    const args = operands.length > 0 ? [...slipwayArgs, '--', ...operands] : slipwayArgs;
    await createProgram({ output, command, env: process.env }).parseAsync(args, { from: 'user' });
  } catch (error) {
    if (!(error instanceof CommanderError)) output.fail(error);
    else if (error.exitCode !== 0) {
      const trailing = error.code === 'commander.excessArguments' && TRAILING_COMMANDS.get(slipwayArgs[0]);
      const hint = trailing ? `The ${trailing} goes after \`--\`.` : '`slipway --help` lists the commands and flags.';
      const message = error.code === 'commander.help' ? 'No command was given.' : error.message.replace(/^error: /, '');
      output.fail(new LaunchFailure('INVALID_REQUEST', message, { hint }));
    }
  }
}

/** Nothing after `--` is a flag. It is the command to run, or else operands, such as an id that begins with a dash. */
function splitArguments(argv: string[]) {
  const separatorIndex = argv.includes('--') ? argv.indexOf('--') : argv.length;
  const [slipwayArgs, rest] = [argv.slice(0, separatorIndex), argv.slice(separatorIndex + 1)];
  if (!TRAILING_COMMANDS.has(argv[0])) return { slipwayArgs, operands: rest, command: [] };
  const takesId = argv[0] !== 'run' && argv[0] !== 'launch';
  const idCount = takesId && rest[0]?.startsWith('-') ? 1 : 0;
  return { slipwayArgs, operands: rest.slice(0, idCount), command: rest.slice(idCount) };
}
