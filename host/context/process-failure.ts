import type { Exit } from '../../agentctl/protocol.ts';
import { commandLine } from '../../contract/command-line.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import type { FailureCode } from '../../contract/failure-codes.ts';
import type { RunContext } from './run-context.ts';

/** How the failure of one kind of process is reported. */
export interface FailureWording {
  /** The subject of the message, such as "The setup script". */
  subject: string;
  failed: FailureCode;
  timedOut: FailureCode;
  /** The field of `timeouts` that limits the process. */
  timeoutField: 'setup' | 'agent';
}

const WORKER_PATH_HINT =
  "A launch has the worker's PATH, not the caller's. `slipway up --restart` gives the embedded worker yours.";

/** Throws unless the process exited with status 0 before its deadline. */
export function expectSuccess(run: Pick<RunContext, 'state'>, exit: Exit, wording: FailureWording): void {
  const { id, request } = run.state;
  const { subject, failed, timedOut, timeoutField } = wording;
  const pathHint = pathHintFor(run.state);
  if (exit.kind === 'lost') {
    const message = `${subject} was started, but its supervisor died, so how it ended is unknown.`;
    throw new LaunchFailure('PROCESS_LOST', message, {
      hint: `The host may have restarted. Slipway never starts a process twice: \`${commandLine('resume', id)}\` runs it again.`,
    });
  }
  if (exit.kind === 'unstartable') {
    const reason = { ENOENT: 'the program was not found', EACCES: 'it is not executable' }[exit.code] ?? exit.code;
    const hint =
      exit.code === 'ENOENT' ? `Install it where the launch runs. ${pathHint}` : 'Check the program and its mode.';
    throw new LaunchFailure(failed, `${subject} could not be started: ${reason}.`, { hint });
  }
  const { exitCode, signal, output } = exit;
  if (exit.timedOut) {
    const flag = { setup: '--setup-timeout', agent: '--timeout' }[timeoutField];
    const message = `${subject} was still running after ${request.timeouts[timeoutField] ?? ''}, and was ended.`;
    throw new LaunchFailure(timedOut, message, { hint: `${flag} (timeouts.${timeoutField}) gives it longer.`, output });
  }
  if (exitCode === 0) return;
  const how = signal === undefined ? `exited with status ${String(exitCode)}` : `was ended by ${signal}`;
  const hint =
    exitCode === 127
      ? `A command was not found. ${pathHint}`
      : `\`${commandLine('logs', id)}\` shows all that it printed.`;
  throw new LaunchFailure(failed, `${subject} ${how}.`, { hint, output });
}

function pathHintFor({ record: { remote } }: RunContext['state']): string {
  if (!remote) return WORKER_PATH_HINT;
  if (remote.profile.type === 'sandbox')
    return "A sandbox sees only the system's programs, Node and the agents. A profile's `read` adds other folders.";
  return `A launch has the PATH of its machine, after executors.${remote.name}.path.`;
}
