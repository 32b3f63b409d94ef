import { isPullRequest } from '../../contract/request.ts';
import type { Environment } from '../../system/home.ts';
import { allowListed, filterEnvironment, withoutWorkerVariables } from '../env/filter.ts';
import { NO_HELPER, withGitConfig } from '../env/git-config.ts';
import { identityEnvironment } from '../git/settings.ts';
import { companionsFolderOf } from '../machines/location.ts';
import { isRestricted, leaseRights } from '../records/record.ts';
import { userCheckoutOf } from '../records/run-state.ts';
import type { RunContext } from './run-context.ts';
import { readScriptVariables, type VariablesContext } from './script-variables.ts';
import { ensureUntrustedHome, untrustedHomeOf, type UntrustedHomeContext } from './untrusted-home.ts';

export type EnvironmentContext = UntrustedHomeContext &
  VariablesContext &
  Pick<RunContext, 'auth' | 'origin' | 'readSecrets'>;

/** The first release passed these on from a request's `env`, like any other variable. */
const OVERRIDABLE = ['SLIPWAY_PORT', 'SLIPWAY_FEEDBACK', 'SLIPWAY_COMPANIONS', 'SLIPWAY_ENV'];

/** The variables of Slipway's for which the request has a value of its own. */
export function overridesOf({ runRecord }: Pick<RunContext['state'], 'runRecord'>): Environment {
  return filterEnvironment(runRecord.request.env ?? {}, (name) => OVERRIDABLE.includes(name));
}

/** The environment of every child process of a launch: its scripts, its agent, its commands and its terminals. */
export async function childEnvironment(run: EnvironmentContext): Promise<Environment> {
  const { id, request, record } = run.state;
  const launchEnv = {
    ...request.env,
    ...(await readScriptVariables(run)),
    ...run.readSecrets('secrets'),
    SLIPWAY_ID: id,
    SLIPWAY_WORKSPACE: run.workspace,
    SLIPWAY_HEAD: record.checkout?.head,
    SLIPWAY_BASE: record.checkout?.base.ref,
    ...(request.companions && { SLIPWAY_COMPANIONS: companionsFolderOf(run.location) }),
    SLIPWAY_PORT: run.state.runRecord.port?.toString(),
    ...overridesOf(run.state),
  };
  const env = isRestricted(record, request)
    ? await untrustedEnvironment(run, launchEnv)
    : await trustedEnvironment(run, launchEnv);
  return run.origin.addToEnvironment(env);
}

/**
 * The environment of a prepare script until it reaches its gate. The script's children can still read these variables
 * after the gate, from /proc.
 */
export async function cloningEnvironment(run: EnvironmentContext): Promise<Environment> {
  const { request } = run.state;
  const env = await childEnvironment(run);
  if (!isPullRequest(request)) return env;
  const machineEnv = filterEnvironment(await run.machine.env(), (name) => !(name in request.env));
  return run.auth.cloneEnvironment(env, machineEnv);
}

async function trustedEnvironment(run: EnvironmentContext, launchEnv: Environment): Promise<Environment> {
  const machineEnv = { ...withoutWorkerVariables(await run.machine.env()), ...(await fallbackIdentity(run)) };
  return run.auth.childEnvironment(machineEnv, launchEnv);
}

async function untrustedEnvironment(run: EnvironmentContext, launchEnv: Environment): Promise<Environment> {
  await ensureUntrustedHome(run);
  const allowed = allowListed(await run.machine.env());
  const machineEnv = { ...allowed, HOME: untrustedHomeOf(run), GIT_TERMINAL_PROMPT: '0' };
  const { record, runRecord, request } = run.state;
  if (runRecord.credentials === 'managed' && leaseRights(record, request))
    return run.auth.childEnvironment(machineEnv, launchEnv);
  const env = { ...machineEnv, ...launchEnv };
  // A worktree shares the configuration of the user's repository. Only the environment can override its helpers.
  return userCheckoutOf(request) === undefined ? env : withGitConfig(env, [NO_HELPER]);
}

/** On a remote machine whose git has no user configured, commits are made as the worker's user. */
async function fallbackIdentity({ location, git, onHost, workspace }: EnvironmentContext) {
  // A clone of a checkout may have that checkout's identity, which these variables would override.
  const isNeeded = location.link && !(await git.user()) && !(await git.user(workspace));
  const user = isNeeded ? await onHost.git.user() : undefined;
  return user ? identityEnvironment(user) : {};
}
