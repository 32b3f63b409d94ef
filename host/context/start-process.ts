import type { ProcessSpec } from '../../agentctl/protocol.ts';
import { milliseconds } from '../../contract/duration.ts';
import type { Environment } from '../../system/home.ts';
import { withPathRepair } from '../credentials/managed.ts';
import { turnOf } from '../records/turns.ts';
import { childEnvironment, overridesOf, type EnvironmentContext } from './child-environment.ts';
import type { RunContext } from './run-context.ts';

export interface LaunchProcess extends Pick<ProcessSpec, 'name' | 'argv' | 'agent'> {
  /** Added to the launch's environment. */
  env?: Environment;
  timeout: string | undefined;
  /** How long it may print nothing. Default: no limit. */
  idleTimeout?: string;
  /** Whether it is a prepare script that waits for the verified checkout before its setup part. Default: false. */
  hasGate?: boolean;
  /** Default: the workspace. */
  cwd?: string;
}

export type ProcessContext = EnvironmentContext & Pick<RunContext, 'supervisor' | 'proxy'>;

/**
 * Starts a script or the agent under agentctl, with the launch's environment, unless this run has started it before.
 */
export async function startProcess(run: ProcessContext, process: LaunchProcess) {
  const { name, argv, agent, timeout, hasGate = false, cwd = run.workspace } = process;
  const env = { ...(await childEnvironment(run)), PWD: cwd, ...process.env, ...overridesOf(run.state) };
  const [timeoutMs, idleMs] = [timeout, process.idleTimeout].map((it) => (it === undefined ? it : milliseconds(it)));
  const { record, runRecord } = run.state;
  const mark = { run: record.runs.indexOf(runRecord) + 1, turn: name === 'agent' ? turnOf(runRecord) : undefined };
  const begins = mark.run > 1 || (mark.turn ?? 1) > 1 ? mark : undefined;
  const spec = { name, argv: withPathRepair(argv, env), agent, hasGate, cwd, env, timeoutMs, idleMs, begins };
  await run.proxy?.update({ forScript: true });
  return run.supervisor.start(spec, run.state.request.env);
}
