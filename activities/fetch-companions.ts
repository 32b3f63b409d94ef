import { fetchCompanions as fetchAll, type CompanionDependencies } from '../host/companions/fetch.ts';
import type { Step } from '../host/lifecycle/perform.ts';

/** Checks out the other repositories that the launch may read, and verifies their commits. */
export const fetchCompanions = (dependencies: CompanionDependencies): Step => ({
  name: 'fetchCompanions',
  defaultErrorCode: 'CHECKOUT_FAILED',
  work: (run, { startedAt }) => fetchAll(dependencies, run, startedAt),
});
