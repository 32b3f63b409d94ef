import type { Result } from '../contract/result.ts';
import type { StepCall, RunInput, StepPlan, StepReport } from '../contract/steps.ts';
import { requireAgent } from '../host/agents/process.ts';
import { settlePolicy } from '../host/credentials/policy.ts';
import { executorOf } from '../host/workspaces/provider.ts';
import type { Host } from '../host/host.ts';
import { findRun } from '../host/records/record.ts';
import { lookAheadAtOrigin } from '../host/context/relayed-origin.ts';
import { provideMachine } from '../host/workspaces/machine.ts';
import { admit } from '../host/lifecycle/admit.ts';
import { echo, whereabouts } from '../host/lifecycle/run-input.ts';
import { perform, type Step } from '../host/lifecycle/perform.ts';
import { hasGate } from '../host/scripts/prepare.ts';
import { guardFromSetup } from '../host/snapshots/capture.ts';
import { claimWorkspace } from '../host/workspaces/claim.ts';
import { attend, reportOf } from './activity.ts';

/** Either the steps that the run needs, or the result of the same launch, which this host has run before. */
export type Provision = StepReport & ({ plan: StepPlan; existing?: never } | { existing: Result });

const step: Step = {
  name: 'provision',
  failsAs: 'PROVISION_FAILED',
  async work(run, { startedAt }) {
    const { host, request, record } = run;
    run.found({ ...echo(request), run: record.runs.length, ...whereabouts(host) });
    await provideMachine(run, startedAt);
    await settlePolicy(run, await executorOf(run).origin(run));
    await requireAgent(run);
    const { isFresh } = await claimWorkspace(run);
    const hasScripts = (request.setup ?? request.warm) !== undefined;
    const plan = { checkout: isFresh, setup: hasScripts || hasGate(run, isFresh) };
    if (!isFresh && plan.setup) await guardFromSetup(run);
    await run.update((_, own) => (own.plan = plan));
    const { branch, head, base } = record.checkout ?? {};
    host.supervisors.warmUp(run.machine, run.folder);
    if (isFresh) lookAheadAtOrigin(run);
    run.found({ workspace: run.workspace, ...(!isFresh && { branch, head, base }) });
  },
};

/** Enters the run in the host's records, and gives it a workspace: an empty one, or the one that it had. */
export const provision =
  (host: Host) =>
  ({ place, order }: StepCall & { order: RunInput }): Promise<Provision> =>
    attend(host, step.failsAs, async (caller) => {
      const existing = await admit(host, caller, order);
      if (existing) return { ms: 0, found: {}, existing };
      const report = reportOf(await perform(host, step, { ...caller, place }));
      const plan = findRun(await host.records.read(caller.id), caller.runId)?.plan;
      if (!plan) throw new Error('The record has no plan for this run.');
      return { ...report, plan };
    });
