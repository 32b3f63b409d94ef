import type { Exit, ProcessSpec } from '../../agentctl/protocol.ts';
import { milliseconds } from '../../contract/duration.ts';
import { LaunchFailure, type FailureCode } from '../../contract/failure.ts';
import { withPathRepair } from '../credentials/managed.ts';
import { secretsIn, select } from '../env/filter.ts';
import { remoteLog } from '../processes/remote-logs.ts';
import { childEnvironment } from './child-environment.ts';
import type { Run } from './run-context.ts';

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
    log: run.place.link ? remoteLog(run.folder) : run.host.home.log(run.id),
    secrets: secretsFor(run, whole),
    timeoutMs: timeout === undefined ? undefined : milliseconds(timeout),
    graceMs: milliseconds(run.host.config.timing.stopGrace),
  });
}

/** What agentctl is to mask. A remote one is told no secret but those that its process has anyway. */
function secretsFor({ host, place, request }: Run, env: ProcessSpec['env']): string[] {
  if (!place.link) return host.secrets();
  const values = Object.values(env).join('\0');
  const machines = secretsIn(select(env, (name) => !(name in request.env)));
  return [...host.secrets().filter((secret) => values.includes(secret)), ...machines];
}

/** Throws unless the process exited with 0, in time. */
export function expectSuccess(run: Run, exit: Exit, { subject, failed, timedOut, timeoutField }: Wording): void {
  const pathHint = run.place.link
    ? `A launch has the PATH of its machine, after executors.${run.request.executor}.path.`
    : PATH_HINT;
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
      exit.code === 'ENOENT' ? `Install it where the launch runs. ${pathHint}` : 'Check the program and its mode.';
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
    exitCode === 127 ? `A command was not found. ${pathHint}` : `\`slipway logs ${run.id}\` shows all that it printed.`;
  throw new LaunchFailure(failed, `${subject} ${how}.`, { hint, output });
}
