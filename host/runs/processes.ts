import type { Exit, ProcessSpec } from '../../agentctl/protocol.ts';
import { milliseconds } from '../../contract/duration.ts';
import { LaunchFailure, type FailureCode } from '../../contract/failure.ts';
import { withPathRepair } from '../credentials/managed.ts';
import { childEnvironment } from './child-environment.ts';
import type { Run } from './run.ts';

export interface Process extends Pick<ProcessSpec, 'name' | 'argv' | 'agent'> {
  /** On top of the launch's environment. */
  env?: ProcessSpec['env'];
  timeout: string | undefined;
  hasGate?: boolean;
  /** Default: the workspace. */
  cwd?: string;
}

/** How to speak of a process that went wrong. */
export interface Wording {
  subject: string;
  failed: FailureCode;
  timedOut: FailureCode;
  timeoutField: 'setup' | 'agent';
}

export const PATH_HINT =
  "A launch has the worker's PATH, not the caller's. `slipway up --restart` gives the embedded worker yours.";

/** Starts a script or the agent under agentctl, unless this run has started it before. */
export async function startProcess(
  run: Run,
  { name, argv, agent, env, timeout, hasGate = false, cwd = run.workspace }: Process,
) {
  const whole = { ...(await childEnvironment(run)), PWD: cwd, ...env };
  return run.supervisor.start({
    name,
    argv: withPathRepair(argv, whole),
    agent,
    hasGate,
    cwd,
    env: whole,
    log: run.host.home.log(run.id),
    secrets: run.host.secrets(),
    timeoutMs: timeout === undefined ? undefined : milliseconds(timeout),
    graceMs: milliseconds(run.host.config.timing.stopGrace),
  });
}

/** Throws unless the process exited with 0, in time. */
export function expectSuccess(run: Run, exit: Exit, { subject, failed, timedOut, timeoutField }: Wording): void {
  if (exit.kind === 'lost') {
    throw new LaunchFailure(
      'PROCESS_LOST',
      `${subject} was started, but its supervisor died, so how it ended is unknown.`,
      {
        hint: `The host may have restarted. It is not started twice: \`slipway resume ${run.id}\` runs it again.`,
      },
    );
  }
  if (exit.kind === 'unstartable') {
    const reason = { ENOENT: 'the program was not found', EACCES: 'it is not executable' }[exit.code] ?? exit.code;
    const hint =
      exit.code === 'ENOENT' ? `Install it on the worker's host. ${PATH_HINT}` : 'Check the program and its mode.';
    throw new LaunchFailure(failed, `${subject} could not be started: ${reason}.`, { hint });
  }
  const { exitCode, signal, output } = exit;
  if (exit.timedOut) {
    const flag = { setup: '--setup-timeout', agent: '--timeout' }[timeoutField];
    throw new LaunchFailure(
      timedOut,
      `${subject} was still running after ${run.request.timeouts[timeoutField] ?? ''}, and was ended.`,
      {
        hint: `${flag} (timeouts.${timeoutField}) gives it longer.`,
        output,
      },
    );
  }
  if (exitCode === 0) return;
  const how = signal === undefined ? `exited with status ${String(exitCode)}` : `was ended by ${signal}`;
  const hint =
    exitCode === 127
      ? `A command was not found. ${PATH_HINT}`
      : `\`slipway logs ${run.id}\` shows all that it printed.`;
  throw new LaunchFailure(failed, `${subject} ${how}.`, { hint, output });
}
