// A prepare script may contain {{repository.setup_script}}. The script then pauses at that point, its gate, until
// Slipway has checked out and verified the selected commit.
import { join } from 'node:path';
import { gatePipes } from '../../agentctl/protocol.ts';
import { milliseconds } from '../../contract/duration.ts';
import { embedsSetup } from '../../contract/placeholders.ts';
import type { LaunchRequest } from '../../contract/request.ts';
import { shellWord } from '../../contract/text.ts';
import { writeAtomically } from '../../system/machine.ts';
import { overridesOf, childEnvironment, cloningEnvironment } from '../context/child-environment.ts';
import { expectSuccess } from '../context/process-failure.ts';
import { readScriptVariables } from '../context/script-variables.ts';
import type { ProcessContext } from '../context/start-process.ts';
import { filterEnvironment } from '../env/filter.ts';
import type { SupervisorClient } from '../processes/supervisor.ts';
import { checkoutOf } from '../records/run-state.ts';
import { saveScript, SETUP_WORDING } from './script.ts';
import { variablesFileOf } from './variables.ts';

/**
 * Whether the setup script is part of the prepare script, and so waits behind its gate. Always false if the run reuses
 * a checkout, because the prepare script then does not run.
 */
export function hasGate({ prepare }: Pick<LaunchRequest, 'prepare'>, isFreshCheckout: boolean | undefined): boolean {
  return isFreshCheckout === true && prepare !== undefined && embedsSetup(prepare);
}

/**
 * The shell code that replaces {{repository.setup_script}}. It waits at the gate, drops the variables that were only
 * for cloning, and runs the setup script. It is a single line, so that the shell's error messages have the author's
 * line numbers.
 */
export async function gateLine(run: ProcessContext): Promise<string> {
  const [before, after] = [await cloningEnvironment(run), await childEnvironment(run)];
  const changed = Object.keys(before).filter((name) => before[name] !== after[name]);
  const restore = changed.map((name) => {
    const value = after[name];
    return value === undefined ? `unset ${name}` : `export ${name}=${shellWord(value)}`;
  });
  const { reached, opened } = gatePipes(run.supervisor.folder);
  return [
    `echo >${shellWord(reached)}`,
    `read -r SLIPWAY_HEAD SLIPWAY_BASE <${shellWord(opened)} || exit 1`,
    'export SLIPWAY_HEAD SLIPWAY_BASE',
    ...restore,
    // The status is read with `set +e`. With `||`, the subshell would ignore its own `set -e`; and under the outer
    // script's `set -e`, a failure would end that script before the status is saved.
    'slipway_flags=$-; set +e',
    `( . ${shellWord(setupCallFile(run.supervisor))} ); slipway_status=$?`,
    'case $slipway_flags in *e*) set -e; esac',
    `echo "$slipway_status" >${shellWord(setupStatusFile(run.supervisor))}`,
    '[ "$slipway_status" -eq 0 ] || exit "$slipway_status"',
  ].join('; ');
}

/** Lets the prepare script continue past its gate, and waits for its end. */
export async function runGatedSetup(run: ProcessContext): Promise<void> {
  const { state, supervisor } = run;
  await saveSetupCall(run);
  const { head, base } = checkoutOf(state);
  const timeoutMs = milliseconds(state.request.timeouts.setup);
  await supervisor.openGate({ name: 'prepare', line: `${head} ${base.ref}`, timeoutMs });
  const exit = await supervisor.awaitExit({ name: 'prepare' });
  expectSuccess(run, exit, SETUP_WORDING);
  const exitCode = Number((await run.machine.read(setupStatusFile(supervisor))) ?? 1);
  if (exit.kind === 'exited') expectSuccess(run, { ...exit, exitCode }, SETUP_WORDING);
}

/**
 * Writes the code that runs the setup script. That happens only now, because the script and some of its variables may
 * come from the repository, or from the warm script.
 */
async function saveSetupCall(run: ProcessContext): Promise<void> {
  const { machine, state } = run;
  const file = setupCallFile(run.supervisor);
  if (await machine.kindOf(file)) return;
  const env = await childEnvironment(run);
  const lateNames = Object.keys({ ...state.record.repoConfig?.file.env, ...(await readScriptVariables(run)) });
  // A secret takes precedence over these, and is not written to a file.
  const secrets = [...state.request.secrets, ...state.request.setupSecrets];
  const late = filterEnvironment(env, (name) => lateNames.includes(name) && !secrets.includes(name));
  const exports = Object.entries({ ...late, SLIPWAY_ENV: variablesFileOf(run, 'setup'), ...overridesOf(state) }).map(
    ([name, value]) => `export ${name}=${shellWord(value)}\n`,
  );
  const { path, interpreter } = await saveScript(run, 'setup');
  const call = interpreter ? [...interpreter, path].map(shellWord).join(' ') : `set -e; . ${shellWord(path)}`;
  await writeAtomically(machine, file, `${exports.join('')}${call}\n`);
}

function setupCallFile({ folder }: Pick<SupervisorClient, 'folder'>): string {
  return join(folder, 'setup-call.sh');
}

/**
 * Inside a pipeline or a subshell, the gate's `exit` does not end the script. So the setup's status is also saved here.
 */
function setupStatusFile({ folder }: Pick<SupervisorClient, 'folder'>): string {
  return join(folder, 'setup.status');
}
