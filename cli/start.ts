import { CommanderError } from 'commander';
import { LaunchFailure } from '../contract/failure.ts';
import { errorCode } from '../system/files.ts';
import { createOutput } from './io/output.ts';
import { createProgram } from './program.ts';

/** Runs the command line, and sets the exit status. */
export async function start(argv: string[]): Promise<void> {
  // Everything after `--` is the command to run, even if it looks like one of Slipway's flags.
  const separatorIndex = argv.includes('--') ? argv.indexOf('--') : argv.length;
  const slipwayArgs = argv.slice(0, separatorIndex);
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
    await createProgram({ output, command: argv.slice(separatorIndex + 1), env: process.env }).parseAsync(slipwayArgs, {
      from: 'user',
    });
  } catch (error) {
    if (!(error instanceof CommanderError)) output.fail(error);
    else if (error.exitCode !== 0) {
      const expectsAgent =
        error.code === 'commander.excessArguments' &&
        ['run', 'launch', 'resume', 'rerun'].includes(slipwayArgs[0] ?? '');
      const expectsCommand =
        error.code === 'commander.excessArguments' && ['exec', 'shell'].includes(slipwayArgs[0] ?? '');
      const hint =
        expectsAgent || expectsCommand
          ? `The ${expectsAgent ? "agent's " : ''}command goes after \`--\`.`
          : '`slipway --help` lists the commands and flags.';
      const message = error.code === 'commander.help' ? 'No command was given.' : error.message.replace(/^error: /, '');
      output.fail(new LaunchFailure('INVALID_REQUEST', message, { hint }));
    }
  }
}
