import { join } from 'node:path';
import { embedsSetup, type ScriptName } from '../../contract/placeholders.ts';
import { localPath, repoName } from '../../contract/repo.ts';
import { scriptOf } from '../../contract/request.ts';
import { selectionOf } from '../context/selection.ts';
import { spellingsOfOrigin } from '../context/relayed-origin.ts';
import { startProcess, type Process } from '../context/start-process.ts';
import type { Run } from '../context/run-context.ts';
import { interpreterOf, resolveScript, valueVariables, type Values } from './resolve.ts';

export const SETUP_WORDING = {
  subject: 'The setup script',
  failed: 'SETUP_FAILED',
  timedOut: 'SETUP_TIMEOUT',
  timeoutField: 'setup',
} as const;

/** Saves a script with its placeholders resolved, outside the workspace. Returns its path, and what runs it. */
export async function saveScript(run: Run, name: ScriptName, setupLine?: string) {
  const script = scriptOf(run.request, name) ?? '';
  const path = join(run.folder, `${name}.sh`);
  // A shell reads its script as it goes, so a second dispatch must not write it again.
  if (!(await run.machine.kindOf(path))) {
    await run.machine.write(`${path}.new`, `${resolveScript(name, script, setupLine)}\n`);
    await run.machine.move(`${path}.new`, path);
  }
  return { path, interpreter: interpreterOf(script) };
}

export async function startScript(
  run: Run,
  name: ScriptName,
  extra: Pick<Process, 'env'> & { setupLine?: string } = {},
) {
  const { path, interpreter = [...shellOf(run, name), '-e'] } = await saveScript(run, name, extra.setupLine);
  await startProcess(run, {
    name,
    argv: [...interpreter, path],
    env: { ...valueVariables(valuesOf(run)), ...extra.env },
    timeout: run.request.timeouts.setup,
    hasGate: extra.setupLine !== undefined,
  });
}

/** A setup script that was written to run inside a prepare script keeps that one's shell on a resume. */
function shellOf({ request: { prepare } }: Run, name: ScriptName): string[] {
  return (
    (name === 'setup' && prepare !== undefined && embedsSetup(prepare) ? interpreterOf(prepare) : undefined) ?? [
      '/bin/sh',
    ]
  );
}

function valuesOf(run: Run): Values {
  const { id, request, workspace, record, own } = run;
  const isWorktree = request.executor === 'worktree';
  const base = own.base ?? record.checkout?.base.branch ?? '';
  return {
    'repository.branch': base,
    'repository.clone_url': spellingsOfOrigin(run)[0],
    'repository.name': repoName(request.repo),
    'repository.path': isWorktree ? (localPath(request.repo) ?? request.repo) : workspace,
    'workspace.path': workspace,
    'worktree.path': workspace,
    'worktree.branch': record.checkout ? (record.checkout.branch ?? '') : selectionOf(id, request).branch,
    'worktree.base_branch': request.base ?? request.defaultBranch ?? base,
  };
}
