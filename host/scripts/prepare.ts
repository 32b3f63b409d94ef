import { join } from 'node:path';
import { gatePipes } from '../../agentctl/protocol.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import { embedsSetup } from '../../contract/placeholders.ts';
import { repoIdentity, withoutUser } from '../../contract/repo.ts';
import { shellWord } from '../../contract/text.ts';
import { SOURCE_HINT } from '../credentials/sources.ts';
import { helpersRefusal } from '../git/failure.ts';
import { childEnvironment, cloningEnvironment } from '../context/child-environment.ts';
import { expectSuccess } from '../context/start-process.ts';
import type { Run } from '../context/run-context.ts';
import { saveScript, startScript } from './script.ts';

const WORDING = {
  subject: 'The prepare script',
  failed: 'CLONE_FAILED',
  timedOut: 'CLONE_FAILED',
  timeoutField: 'setup',
} as const;

/** Whether this run's setup script is part of its prepare script, and waits behind the gate there. */
export function hasGate({ request, own }: Run, isFresh = own.plan?.checkout): boolean {
  return isFresh === true && request.prepare !== undefined && embedsSetup(request.prepare);
}

/** Runs the prepare script up to its gate, or to its end where it has none, and checks what it made. */
export async function runPrepare(run: Run): Promise<void> {
  const setupLine = hasGate(run) ? await gateLine(run) : undefined;
  await startScript(run, 'prepare', {
    setupLine,
    env: { ...(await cloningEnvironment(run)), GIT_TERMINAL_PROMPT: '0' },
  });
  const state = await run.supervisor.awaitGate({ name: 'prepare' });
  if (state.kind !== 'gated') {
    const output = state.kind === 'exited' && state.exitCode !== 0 ? state.output : '';
    const refusal = helpersRefusal(output);
    if (refusal !== undefined) {
      throw new LaunchFailure('AUTH_FAILED', `The prepare script failed: ${refusal}`, { hint: SOURCE_HINT, output });
    }
    expectSuccess(run, state, WORDING);
    if (setupLine !== undefined) {
      throw failure(
        'ended before it reached {{repository.setup_script}}',
        'Let every path through it lead to that line.',
      );
    }
  }

  const { repo } = run.request;
  const repository = run.git.checkout(run.workspace);
  if ((await repository.ask(['rev-parse', '--git-dir'])) === undefined) {
    throw failure(`made no git repository in ${run.workspace}`, 'Have it clone or init into {{workspace.path}}.');
  }
  const origin = await repository.ask(['config', '--local', '--get', 'remote.origin.url']);
  if (origin === undefined || repoIdentity(origin) !== repoIdentity(repo)) {
    const found = origin === undefined ? 'with no remote named origin' : `whose origin is ${withoutUser(origin)}`;
    throw failure(
      `made a repository ${found}, but the launch is for ${repo}`,
      'Have it use {{repository.clone_url}} as origin.',
    );
  }
}

/**
 * What stands for {{repository.setup_script}}: wait until the commit is verified, give up the means to clone,
 * and run the setup script. It is one line, so that the shell's messages count lines as the author does.
 */
async function gateLine(run: Run): Promise<string> {
  const [before, after] = [await cloningEnvironment(run), await childEnvironment(run)];
  const changed = Object.keys(before).filter((name) => before[name] !== after[name]);
  const restore = changed.map((name) => {
    const value = after[name];
    return value === undefined ? `unset ${name}` : `export ${name}=${shellWord(value)}`;
  });
  const { reached, opened } = gatePipes(run.folder);
  const { path, interpreter } = await saveScript(run, 'setup');
  const setup = interpreter ? [...interpreter, path].map(shellWord).join(' ') : `set -e; . ${shellWord(path)}`;
  return [
    `echo >${shellWord(reached)}`,
    `read -r SLIPWAY_HEAD SLIPWAY_BASE <${shellWord(opened)} || exit 1`,
    'export SLIPWAY_HEAD SLIPWAY_BASE',
    ...restore,
    // Followed by `||`, the subshell would ignore its `set -e`; and under the script's own, nothing would follow it.
    'slipway_flags=$-; set +e',
    `( ${setup} ); slipway_status=$?`,
    'case $slipway_flags in *e*) set -e; esac',
    `echo "$slipway_status" >${shellWord(setupStatusFile(run))}`,
    '[ "$slipway_status" -eq 0 ] || exit "$slipway_status"',
  ].join('; ');
}

/** In a pipeline or a subshell the gate's `exit` does not end the script, so the setup's status is kept here too. */
export function setupStatusFile({ folder }: Run): string {
  return join(folder, 'setup.status');
}

function failure(problem: string, hint: string): LaunchFailure {
  return new LaunchFailure('CLONE_FAILED', `The prepare script ${problem}.`, { hint });
}
