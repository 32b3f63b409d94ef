import { CommanderError } from 'commander';
import { LaunchFailure } from '../contract/failure.ts';
import { errorCode } from '../system/files.ts';
import { createOutput } from './io/output.ts';
import { createProgram } from './program.ts';

/** Runs the command line, and sets the exit status. */
export async function start(argv: string[]): Promise<void> {
  // What follows `--` is the agent's, whatever it looks like.
  const split = argv.includes('--') ? argv.indexOf('--') : argv.length;
  const own = argv.slice(0, split);
  const output = createOutput(own.includes('--json'));

  for (const stream of [process.stdout, process.stderr]) {
    stream.on('error', (error) => {
      // The reader has gone, as in `slipway logs ID | head`.
      process.exit(errorCode(error) === 'EPIPE' ? 141 : 1);
    });
  }

  try {
    await createProgram({ output, command: argv.slice(split + 1), env: process.env }).parseAsync(own, { from: 'user' });
  } catch (error) {
    if (!(error instanceof CommanderError)) output.fail(error);
    else if (error.exitCode !== 0) {
      const isAgent = error.code === 'commander.excessArguments' && ['run', 'launch', 'resume'].includes(own[0] ?? '');
      const isCommand = error.code === 'commander.excessArguments' && ['exec', 'shell'].includes(own[0] ?? '');
      const hint =
        isAgent || isCommand
          ? `The ${isAgent ? "agent's " : ''}command goes after \`--\`.`
          : '`slipway --help` lists the commands and flags.';
      const message = error.code === 'commander.help' ? 'No command was given.' : error.message.replace(/^error: /, '');
      output.fail(new LaunchFailure('INVALID_REQUEST', message, { hint }));
    }
  }
}
