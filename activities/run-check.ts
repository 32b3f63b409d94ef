import { checkTurn } from '../host/checks/check.ts';
import type { CheckDependencies } from '../host/checks/end-turn.ts';
import type { Step } from '../host/lifecycle/perform.ts';

/** Takes a snapshot of the turn's work, and checks it. If the check has failed and the step has not, a turn follows. */
export const runCheck = (dependencies: CheckDependencies): Step => ({
  name: 'runCheck',
  defaultErrorCode: 'SNAPSHOT_FAILED',
  work: (run) => checkTurn(dependencies, run),
});
