import type { Step } from '../host/lifecycle/perform.ts';
import { runSetupScript } from '../host/scripts/setup.ts';

/** Runs the setup script, or waits for the one that an earlier worker started. */
export const runSetup: Step = { name: 'runSetup', defaultErrorCode: 'SETUP_FAILED', work: runSetupScript };
