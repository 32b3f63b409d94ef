import { join } from 'node:path';
import { runAfterClose } from '../../context/run-after-close.ts';
import type { RunContext } from '../../context/run-context.ts';
import { startProcess } from '../../context/start-process.ts';
import type { GitTools } from '../../git/git.ts';
import { copyTemporaryCheckout, createTemporaryCheckout } from '../../git/temporary-checkout.ts';
import { temporaryMachineId, type Links } from '../../machines/links.ts';
import type { Proxies } from '../../proxy/proxies.ts';
import { WorkerShutdownError } from '../../runtime/jobs.ts';
import type { OperationFolder } from './operation.ts';

export interface VerifyDependencies {
  links: Pick<Links, 'close'>;
  proxies: Pick<Proxies, 'close'>;
}

interface Verification {
  command: string;
  commit: string;
  /** What does not happen if the command fails. */
  verb: 'applied' | 'pushed';
}

type VerifyContext = GitTools & Pick<RunContext, 'state' | 'signal' | 'reopen'>;

/**
 * Runs the user's `verify` command in a temporary checkout of a commit, with the launch's environment and no lease. For
 * a launch in a sandbox, it runs in a fresh sandbox, and otherwise on the worker's host.
 */
export async function runVerifyCommand(
  { links, proxies }: VerifyDependencies,
  run: VerifyContext,
  { temporaryCheckout, gitDir, operationId }: OperationFolder,
  verification: Verification,
): Promise<void> {
  const { commit } = verification;
  if (run.state.record.remote?.profile.type !== 'sandbox') {
    const checkOut = () => createTemporaryCheckout(run, temporaryCheckout, gitDir, commit);
    return verifyIn(run, { cwd: temporaryCheckout, operationId, checkOut }, verification);
  }

  const machineId = temporaryMachineId(run.state.id, operationId);
  const inside = run.reopen({ temporaryMachine: machineId });
  const { defaultWorkspace: cwd, link } = inside.location;
  const checkOut = () => copyTemporaryCheckout(inside, cwd, { ...run, gitDir }, commit);
  try {
    await link?.driver.machines?.provide(machineId, run.signal);
    await verifyIn(inside, { cwd, operationId, checkOut }, verification);
  } finally {
    // After a shutdown, the command goes on, and the next worker waits for it.
    if (!(run.signal.reason instanceof WorkerShutdownError)) {
      links.close(machineId);
      await proxies.close(machineId);
      await link?.driver.machines?.destroy(machineId);
    }
  }
}

async function verifyIn(
  run: VerifyContext,
  { cwd, operationId, checkOut }: { cwd: string; operationId: string; checkOut: () => Promise<void> },
  { command, verb }: Verification,
): Promise<void> {
  const readyMarker = join(cwd, '.git', 'slipway-ready');
  if (!(await run.machine.kindOf(readyMarker))) {
    await checkOut();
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
