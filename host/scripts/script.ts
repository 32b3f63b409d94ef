import { join } from 'node:path';
import { embedsSetup, type ScriptName } from '../../contract/placeholders.ts';
import { repoName } from '../../contract/repo.ts';
import { scriptOf, type FullRequest } from '../../contract/request.ts';
import type { Environment } from '../../system/home.ts';
import { writeAtomically } from '../../system/machine.ts';
import type { FailureWording } from '../context/process-failure.ts';
import type { RunContext } from '../context/run-context.ts';
import { selectionOf } from '../context/selection.ts';
import { startProcess, type ProcessContext } from '../context/start-process.ts';
import { userCheckoutOf } from '../records/run-state.ts';
import { interpreterOf, resolveScript, valueVariables, type Values } from './resolve.ts';
import { variablesFileOf } from './variables.ts';

export const SETUP_WORDING: FailureWording = {
  subject: 'The setup script',
  failed: 'SETUP_FAILED',
  timedOut: 'SETUP_TIMEOUT',
  timeoutField: 'setup',
};

/** Saves a script outside the workspace, with its placeholders resolved. Returns its path, and its `#!` interpreter. */
export async function saveScript(
  { state, machine, supervisor }: Pick<RunContext, 'state' | 'machine' | 'supervisor'>,
  name: ScriptName,
  setupLine?: string,
) {
  const script = scriptOf(state.request, name) ?? '';
  const path = join(supervisor.folder, `${name}.sh`);
  // A shell reads its script while it runs, so a step that is continued after a crash must not rewrite the file.
  if (!(await machine.kindOf(path))) {
    await writeAtomically(machine, path, `${resolveScript(name, script, setupLine)}\n`);
  }
  return { path, interpreter: interpreterOf(script) };
}

/** Starts one of the request's scripts. `setupLine` replaces {{repository.setup_script}} in a prepare script. */
export async function startScript(
  run: ProcessContext,
  name: ScriptName,
  { env, setupLine }: { env?: Environment; setupLine?: string } = {},
): Promise<void> {
  const { request } = run.state;
  const { path, interpreter = [...defaultShell(request, name), '-e'] } = await saveScript(run, name, setupLine);
  await startProcess(run, {
    name,
    argv: [...interpreter, path],
    env: {
      ...valueVariables(placeholderValues(run)),
      ...env,
      ...((name === 'warm' || name === 'setup') && { SLIPWAY_ENV: variablesFileOf(run, name) }),
      ...(name !== 'cleanup' && name !== 'check' && run.readSecrets('setupSecrets')),
    },
    timeout: (name === 'check' ? request.check?.timeout : undefined) ?? request.timeouts.setup,
    hasGate: setupLine !== undefined,
  });
}

/**
 * A setup script that normally runs inside the prepare script keeps that script's shell when it runs alone, on a
 * resume.
 */
function defaultShell({ prepare }: FullRequest, name: ScriptName): string[] {
  const isEmbedded = name === 'setup' && prepare !== undefined && embedsSetup(prepare);
  return (isEmbedded ? interpreterOf(prepare) : undefined) ?? ['/bin/sh'];
}

function placeholderValues({ state, workspace, origin }: Pick<RunContext, 'state' | 'workspace' | 'origin'>): Values {
  const { request, record, runRecord } = state;
  const base = runRecord.base ?? record.checkout?.base.branch ?? '';
  return {
    'repository.branch': base,
    'repository.clone_url': origin.cloneUrl,
    'repository.name': repoName(request.repo),
    'repository.path': userCheckoutOf(request) ?? workspace,
    'workspace.path': workspace,
    'worktree.path': workspace,
    'worktree.branch': record.checkout ? (record.checkout.branch ?? '') : selectionOf(state).branch,
    'worktree.base_branch': request.base ?? request.defaultBranch ?? base,
  };
}
