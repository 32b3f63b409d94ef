import { milliseconds } from '../../contract/duration.ts';
import { expectSuccess } from '../context/start-process.ts';
import { checkoutOf, type Run } from '../context/run-context.ts';
import { hasGate, setupStatusFile } from './prepare.ts';
import { SETUP_WORDING, startScript } from './script.ts';
import { runWarmScript } from './warm.ts';

/** Runs the warm script, and then the setup script to its end: by itself, or as the rest of the prepare script that waits at its gate. */
export async function runSetupScript(run: Run): Promise<void> {
  await runWarmScript(run);
  if (!hasGate(run)) {
    if (run.request.setup === undefined) return;
    await startScript(run, 'setup');
    expectSuccess(run, await run.supervisor.awaitExit({ name: 'setup' }), SETUP_WORDING);
    return;
  }
  const { head, base } = checkoutOf(run);
  await run.supervisor.openGate({
    name: 'prepare',
    line: `${head} ${base.ref}`,
    timeoutMs: milliseconds(run.request.timeouts.setup),
  });
  const exit = await run.supervisor.awaitExit({ name: 'prepare' });
  expectSuccess(run, exit, SETUP_WORDING);
  const exitCode = Number((await run.machine.read(setupStatusFile(run))) ?? 1);
  if (exit.kind === 'exited') expectSuccess(run, { ...exit, exitCode }, SETUP_WORDING);
}
