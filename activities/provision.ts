import type { Result } from '../contract/result.ts';
import type { RunInput, StepCall, StepPlan, StepReport } from '../contract/steps.ts';
import type { Host } from '../host/host.ts';
import { performStep, type Step } from '../host/lifecycle/perform.ts';
import { provisionRun } from '../host/lifecycle/provision.ts';
import { findRun } from '../host/records/record.ts';
import { reportOrThrow, withHeartbeat } from './activity.ts';
import { admitInJob } from './admit.ts';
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
      const plan = findRun(await host.records.read(caller.id), caller.runId)?.plan;
      if (!plan) throw new Error('The record has no plan for this run.');
      return { ...report, plan };
    });
}
