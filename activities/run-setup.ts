import type { Step } from '../host/lifecycle/perform.ts';
import { runSetupScript } from '../host/scripts/setup.ts';

/** Runs the setup script, or joins the one that a dead worker started. */
export const runSetup: Step = { name: 'runSetup', failsAs: 'SETUP_FAILED', work: runSetupScript };
