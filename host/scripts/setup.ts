import { milliseconds } from '../../contract/duration.ts';
import { expectSuccess } from '../runs/processes.ts';
import { checkoutOf, type Run } from '../runs/run.ts';
import { hasGate } from './prepare.ts';
import { startScript } from './script.ts';

const WORDING = {
  subject: 'The setup script',
  failed: 'SETUP_FAILED',
  timedOut: 'SETUP_TIMEOUT',
  timeoutField: 'setup',
} as const;

/** Runs the setup script to its end: by itself, or as the rest of the prepare script that waits at its gate. */
export async function runSetupScript(run: Run): Promise<void> {
  const name = hasGate(run) ? 'prepare' : 'setup';
  if (name === 'prepare') {
    const { head, base } = checkoutOf(run);
    await run.supervisor.openGate({
      name,
      line: `${head}\n${base.ref}`,
      timeoutMs: milliseconds(run.request.timeouts.setup),
    });
  } else await startScript(run, name);
  expectSuccess(run, await run.supervisor.awaitExit({ name }), WORDING);
}
