import { join } from 'node:path';
import { runAfterClose } from '../../context/run-after-close.ts';
import type { RunContext } from '../../context/run-context.ts';
import { startProcess } from '../../context/start-process.ts';
import type { GitTools } from '../../git/git.ts';
import { createTemporaryCheckout } from '../../git/temporary-checkout.ts';
import type { OperationFolder } from './operation.ts';

interface Verification {
  command: string;
  commit: string;
  /** What does not happen if the command fails. */
  verb: 'applied' | 'pushed';
}

/** Runs the user's `verify` command in a temporary checkout of a commit, with the launch's environment and no lease. */
export async function runVerifyCommand(
  run: GitTools & Pick<RunContext, 'state' | 'reopen'>,
  { temporaryCheckout: cwd, gitDir, operationId }: OperationFolder,
  { command, commit, verb }: Verification,
): Promise<void> {
  const readyMarker = join(cwd, '.git', 'slipway-ready');
  if (!(await run.machine.kindOf(readyMarker))) {
    await createTemporaryCheckout(run, cwd, gitDir, commit);
    await run.machine.write(readyMarker, '');
  }
  const subject = `Nothing was ${verb}: the verify command`;
  const process = { argv: ['/bin/sh', '-ec', command], cwd, env: { SLIPWAY_WORKSPACE: cwd } };
  await runAfterClose(run, {
    supervisorId: operationId,
    name: 'verify',
    subject: 'the verify command',
    wording: { subject, failed: 'VERIFY_FAILED', timedOut: 'VERIFY_FAILED', timeoutField: 'setup' },
    start: (verifyRun) =>
      startProcess(verifyRun, { ...process, name: 'verify', timeout: run.state.request.timeouts.setup }),
  });
}
