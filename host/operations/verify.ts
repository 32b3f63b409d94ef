import { join } from 'node:path';
import { runAfterClose } from '../context/run-after-close.ts';
import type { RunContext } from '../context/run-context.ts';
import { startProcess } from '../context/start-process.ts';
import { objectFormatOf, type GitTools } from '../git/git.ts';
import { writeAlternates } from '../git/objects.ts';
import { addShallowCommits, readShallowCommits } from '../git/shallow.ts';
import type { OperationFolder } from './operation.ts';

interface Verification {
  command: string;
  commit: string;
  /** The git directory whose shallow commits apply to the commit's history. */
  historyOf: string;
  /** What does not happen if the command fails. */
  verb: 'applied' | 'pushed';
}

/** Runs the user's `verify` command in a temporary checkout of a commit, with the launch's environment and no lease. */
export async function runVerifyCommand(
  run: GitTools & Pick<RunContext, 'state' | 'reopen'>,
  { verifyCheckout: cwd, gitDir, operationId }: OperationFolder,
  { command, commit, historyOf, verb }: Verification,
): Promise<void> {
  const { machine, git } = run;
  const readyMarker = join(cwd, '.git', 'slipway-ready');
  if (!(await machine.kindOf(readyMarker))) {
    await machine.remove(cwd);
    await git.standalone.run(['init', '--quiet', '--template=', objectFormatOf(commit), cwd]);
    await writeAlternates(machine, join(cwd, '.git'), [gitDir]);
    await addShallowCommits(machine, join(cwd, '.git'), await readShallowCommits(machine, historyOf));
    await git.workTree(cwd).run(['switch', '--quiet', '--detach', commit]);
    await machine.write(readyMarker, '');
  }
  const subject = `Nothing was ${verb}: the verify command`;
  const process = { argv: ['/bin/sh', '-ec', command], cwd, env: { SLIPWAY_WORKSPACE: cwd } };
  await runAfterClose(run, {
    supervisorId: operationId,
    name: 'verify',
    wording: { subject, failed: 'VERIFY_FAILED', timedOut: 'VERIFY_FAILED', timeoutField: 'setup' },
    start: (verifyRun) =>
      startProcess(verifyRun, { ...process, name: 'verify', timeout: run.state.request.timeouts.setup }),
  });
}
