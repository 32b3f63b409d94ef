import type { Config } from '../../contract/config.ts';
import type { StepPlan } from '../../contract/steps.ts';
import { asksPerson, findAgent } from '../agents/catalogue.ts';
import { requireAgent } from '../agents/program.ts';
import { promoteCheckpoint } from '../checkpoints/promote.ts';
import { reportRepoConfig } from '../checkout/repo-config.ts';
import type { RunContext } from '../context/run-context.ts';
import { recordCredentialMode } from '../credentials/policy.ts';
import { recordLocalBranches } from '../delivery/local-branches.ts';
import { recordSettingDigests } from '../delivery/setting-digests.ts';
import type { WorkerSettings } from '../env/worker-settings.ts';
import { readServers } from '../mcp/servers.ts';
import type { Ports } from '../ports/ports.ts';
import { describeLosses } from '../records/losses.ts';
import type { RunState } from '../records/run-state.ts';
import { hasGate } from '../scripts/gate.ts';
import { saveWorkBeforeSetup } from '../snapshots/setup-changes.ts';
import { adoptSource, type AdoptDependencies } from '../start/adopt.ts';
import { timesOf } from '../usage/runs.ts';
import { claimWorkspace } from '../workspaces/claim.ts';
import { provideMachine, recordProfile, type MachineDependencies } from '../workspaces/machine.ts';
import type { ProviderFor } from '../workspaces/provider.ts';
import { hostFields, requestFields, type HostIdentity } from './run-input.ts';

export interface ProvisionDependencies
  extends HostIdentity, WorkerSettings, AdoptDependencies, Pick<MachineDependencies, 'links' | 'proxies'> {
  providerFor: ProviderFor;
  ports: Ports;
}

/** Gives a run its machine, its credential mode and its workspace, and records which of the later steps it needs. */
export async function provisionRun(dependencies: ProvisionDependencies, unprovisioned: RunContext, startedAt: number) {
  const { config, providerFor, snapshots } = dependencies;
  const { state, report } = unprovisioned;
  const { request } = state;
  report.add({ ...requestFields(request), run: state.record.runs.length, ...hostFields(dependencies) });
  report.add(timesOf(state.record.runs));
  await adoptSource(dependencies, unprovisioned);
  const provider = providerFor(request);
  await recordProfile(config, state);
  await provider.chooseMachine?.(unprovisioned);
  await provideMachine(dependencies, unprovisioned, startedAt);

  const run = unprovisioned.reopen();
  if (request.agent.name !== undefined) run.proxy?.requireBudgetLeft();
  if (request.agent.name !== undefined && config.budget && !run.proxy)
    report.warn(
      `The worker's budget does not limit this launch: the executor ${request.executor} has no launch proxy.`,
    );
  await recordCredentialMode(dependencies, run, await provider.findOrigin(run));
  await recordSettingDigests(run.onHost.git, state);
  await recordLocalBranches(run.onHost.git, state);
  // Fails before the clone if a server's secret is not set.
  readServers(dependencies, request);
  await requireAgent(config, run.machine, request);
  await dependencies.ports.assign(run);
  const { isFresh } = await claimWorkspace(provider, run);
  // The last run's snapshot may have failed, and its workspace been lost since.
  if (isFresh) await promoteCheckpoint(dependencies, run);
  if (isFresh) for (const warning of describeLosses(state.record)) report.warn(warning);
  const plan = planOf(config, state, isFresh);
  // A sync takes a snapshot itself.
  if (!isFresh && plan.setup && !plan.sync) await saveWorkBeforeSetup(snapshots, run);
  await state.update((_, runRecord) => (runRecord.plan = plan));

  // agentctl starts during the checkout. The step that needs it reports any error.
  run.supervisor.connectInBackground();

  const { branch, head, base } = state.record.checkout ?? {};
  report.add({ workspace: run.workspace, ...(!isFresh && { branch, head, base }) });
  if (!isFresh) reportRepoConfig(run);
}

function planOf(config: Config, { request, record, runRecord }: RunState, isFresh: boolean): StepPlan {
  const sync = (runRecord.sync ?? record.workspace?.pendingSync) !== undefined;
  // The repository's own scripts are not known until its base has been fetched.
  const mayGetScripts = request.repoConfig === true && (isFresh || sync);
  const hasScripts = (request.setup ?? request.warm) !== undefined || hasGate(request, isFresh);
  return {
    checkout: isFresh,
    setup: hasScripts || mayGetScripts,
    ...(sync && { sync }),
    ...(request.companions && { companions: true }),
    ...(request.publish && { publish: true }),
    messages: true,
    slowHeartbeats: true,
    ...(config.storage && { stored: true }),
    ...(asksPerson(findAgent(config, request.agent), request.agent) && { questions: true }),
  };
}
