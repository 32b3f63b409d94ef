import { LaunchFailure } from '../../contract/failure.ts';
import { repoIdentity, withoutUser } from '../../contract/repo.ts';
import { cloningEnvironment } from '../context/child-environment.ts';
import { expectSuccess, type FailureWording } from '../context/process-failure.ts';
import type { WorkspaceTools } from '../context/run-context.ts';
import type { ProcessContext } from '../context/start-process.ts';
import { findHelperRefusal } from '../git/refusal.ts';
import { gateLine, hasGate } from './gate.ts';
import { startScript } from './script.ts';

const WORDING: FailureWording = {
  subject: 'The prepare script',
  failed: 'CLONE_FAILED',
  timedOut: 'CLONE_FAILED',
  timeoutField: 'setup',
};

/** Runs the prepare script up to its gate, or to its end if it has none, and checks the repository that it made. */
export async function runPrepare(run: ProcessContext): Promise<void> {
  const { request, runRecord } = run.state;
  const setupLine = hasGate(request, runRecord.plan?.checkout) ? await gateLine(run) : undefined;
  const env = { ...(await cloningEnvironment(run)), GIT_TERMINAL_PROMPT: '0' };
  await startScript(run, 'prepare', { setupLine, env });
  const status = await run.supervisor.awaitGate({ name: 'prepare' });
  if (status.kind !== 'gated') {
    const output = status.kind === 'exited' && status.exitCode !== 0 ? status.output : '';
    const refusal = findHelperRefusal(output);
    if (refusal !== undefined) {
      throw new LaunchFailure(refusal.code, `The prepare script failed: ${refusal.reason}`, {
        hint: refusal.hint,
        output,
      });
    }
    expectSuccess(run, status, WORDING);
    if (setupLine !== undefined) {
      const hint = 'Make every path through the script reach that line.';
      throw prepareFailed('ended before it reached {{repository.setup_script}}', hint);
    }
  }
  await requireCloneOf(run, request.repo);
}

async function requireCloneOf({ git, workspace }: WorkspaceTools, repo: string): Promise<void> {
  const repository = git.workTree(workspace);
  if ((await repository.runIgnoringFailure(['rev-parse', '--git-dir'])) === undefined) {
    throw prepareFailed(`made no git repository in ${workspace}`, 'Have it clone or init into {{workspace.path}}.');
  }
  const origin = await repository.tryRun(['config', '--local', '--get', 'remote.origin.url']);
  if (origin !== undefined && repoIdentity(origin) === repoIdentity(repo)) return;
  const found = origin === undefined ? 'with no remote named origin' : `whose origin is ${withoutUser(origin)}`;
  const hint = 'Have it use {{repository.clone_url}} as origin.';
  throw prepareFailed(`made a repository ${found}, but the launch is for ${repo}`, hint);
}

function prepareFailed(problem: string, hint: string): LaunchFailure {
  return new LaunchFailure('CLONE_FAILED', `The prepare script ${problem}.`, { hint });
}
