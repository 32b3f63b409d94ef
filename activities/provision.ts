import { withDefaults } from '../contract/request.ts';
import type { Result } from '../contract/result.ts';
import type { RunInput, StepCall, StepPlan, StepReport } from '../contract/steps.ts';
import type { Host } from '../host/host.ts';
import { performStep, type Step } from '../host/lifecycle/perform.ts';
import { provisionRun } from '../host/lifecycle/provision.ts';
import { requireRun, type RunKey } from '../host/records/run-state.ts';
import { reportOrThrow, withHeartbeat } from './activity.ts';
import { admitInJob } from './admit.ts';
import { clone } from './clone.ts';
import { fetchRef } from './fetch-ref.ts';
import type { Fleet } from './fleet.ts';

/** Either the steps that the run needs, or the result of the same launch, if this host has run it before. */
export type Provision = StepReport & ({ plan: StepPlan; existing?: never } | { existing: Result });

/** Adds the run to the host's records, and gives it a workspace: an empty folder, or the checkout of an earlier run. */
export function provision(host: Host, fleet: Fleet) {
  const step: Step = {
    name: 'provision',
    defaultErrorCode: 'PROVISION_FAILED',
    work: (run, { startedAt }) => provisionRun(host, run, startedAt),
  };
  return ({ place: stepIndex, order: input }: StepCall & { order: RunInput }): Promise<Provision> =>
    withHeartbeat(host, step.defaultErrorCode, async (caller) => {
      const existing = await admitInJob(host, fleet, caller, input);
      if (existing) return { ms: 0, found: {}, existing };
      const report = reportOrThrow(await performStep(host, step, { ...caller, stepIndex }));
      const { plan, request } = requireRun(await host.records.require(caller.id), caller.runId);
      if (!plan) throw new Error('The record has no plan for this run.');
      if (plan.checkout && host.providerFor(withDefaults(request)).canCheckOutEarly)
        checkOutEarly(host, caller, stepIndex);
      return { ...report, plan };
    });
}

/**
 * Begins the two steps that follow, while Temporal is still scheduling them. Their activities then join that work, or
 * return its recorded outcome. An error that was not recorded is ignored here: the activity then does the work again.
 */
function checkOutEarly(host: Host, key: RunKey, provisionIndex: number): void {
  const performBoth = async () => {
    const { failure } = await performStep(host, clone(host), { ...key, stepIndex: provisionIndex + 1 });
    if (!failure) await performStep(host, fetchRef(host), { ...key, stepIndex: provisionIndex + 2 });
  };
  performBoth().catch(() => undefined);
}
