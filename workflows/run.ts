import {
  allHandlersFinished,
  ApplicationFailure,
  CancellationScope,
  condition,
  defineQuery,
  defineUpdate,
  isCancellation,
  patched,
  setCurrentDetails,
  setHandler,
  workflowInfo,
  type ActivityOptions,
} from '@temporalio/workflow';
import type { Activities } from '../activities/index.ts';
import { isRejectedBeforeRun } from '../contract/failure.ts';
import { waitingQueue } from '../contract/fleet.ts';
import type { Result } from '../contract/result.ts';
import {
  addStep,
  countTurns,
  emptyResult,
  withOutcomeInRuns,
  type StepCall,
  type RunEnding,
  type RunInput,
  type StepName,
  type StepPlan,
} from '../contract/steps.ts';
import { dispatch, type ActivityResult, type TargetHost } from './dispatch.ts';
import { failedStepReport, toStepFailure, workflowFailure } from './failure.ts';
import { joinGroup } from './group.ts';
import { whenHostForgotten } from './host.ts';
import { withLastCheckpoint } from './lost-host.ts';
import { openSteering } from './steering.ts';
import { launchDetails, stepSummary } from './summaries.ts';

type StepWithoutInput =
  'clone' | 'fetchRef' | 'verifyHead' | 'preparePublish' | 'fetchCompanions' | 'runSetup' | 'publish';

export type Run = ReturnType<typeof beginRun>;

/** Replaces `hostLostMs` while a launch is in the wait queue. */
const QUEUED_HOST_LOST_MS = 4000;

/** A workflow that an earlier release ran has ignored these parts of its plan, so its replay must too. */
function withPatches(plan: StepPlan): StepPlan {
  return {
    ...plan,
    sync: plan.sync && patched('sync'),
    companions: plan.companions && patched('companions'),
    publish: plan.publish && patched('publish'),
  };
}

/**
 * Returns the steps that launch.ts calls for one run. Each step adds its report to the run's result, and the last step
 * ends the workflow with that result.
 */
export function beginRun(runInput: RunInput, options: ActivityOptions) {
  let result = emptyResult(workflowInfo().workflowId);
  let targetHost: TargetHost | undefined;
  let branch: string | undefined;
  let currentStep: StepName = 'pickHost';
  let stepIndex = 0;
  let waitQueueOptions: ActivityOptions | undefined;
  let membership: ReturnType<typeof joinGroup> | undefined;
  let supersededBy: string | undefined;
  let refSeenAt: number | undefined;
  let isStored = false;
  const scope = CancellationScope.current();

  // The SDK mostly reads the workflow history instead of using these handlers, because that works without a worker.
  setHandler(defineQuery<Result>('status'), () => result);
  setHandler(defineUpdate<Result>('started'), async () => {
    await CancellationScope.nonCancellable(() => condition(() => result.state !== 'preparing'));
    return result;
  });

  const steering = openSteering({
    runBeside: (name, argument, summary) => dispatch(name, argument, { ...options, summary }, targetHost),
    isInteractive: () => result.interactive === true,
    onQuestion(question) {
      setResult({ ...result, question });
    },
  });

  function setResult(next: Result): void {
    result = next;
    setCurrentDetails(launchDetails(result, branch));
  }

  async function step<Name extends StepName>(
    name: Name,
    argument: Parameters<Activities[Name]>[0],
    resultForSummary = result,
  ) {
    currentStep = name;
    // The host has closed the run, but the launch has not completed until its work is out.
    if (name === 'publish') setResult({ ...result, state: 'running' });
    try {
      const stepResult: ActivityResult<StepName> = await dispatch(
        name,
        argument,
        {
          ...options,
          ...(name === 'pickHost' && waitQueueOptions),
          summary: stepSummary(name, resultForSummary, branch),
        },
        name === 'pickHost' ? undefined : targetHost,
      );
      setResult(addStep(result, name, stepResult));
      refSeenAt ??= stepResult.refSeenAt;
      return stepResult as ActivityResult<Name>;
    } catch (error) {
      const report = failedStepReport(error);
      if (report) setResult(addStep(result, name, report));
      throw error;
    }
  }

  function onSuperseded(newerLaunchId: string): void {
    if (!scope.consideredCancelled) supersededBy = newerLaunchId;
    scope.cancel();
  }

  /** Numbers the steps of a run. `place` is the payload's key for the step index. */
  const nextStepCall = (): StepCall => ({ place: ++stepIndex });

  async function finish(lastResult: Result): Promise<Result> {
    const finalResult = withOutcomeInRuns({ ...lastResult, ...steering.close() });
    setResult(finalResult);
    await CancellationScope.nonCancellable(() => condition(allHandlersFinished));
    if (finalResult.failure) throw workflowFailure(finalResult.failure, finalResult);
    return finalResult;
  }

  /**
   * Cleans up and ends the run after any failure or a stop. An error during the clean-up becomes a warning, so that
   * it never hides the original failure.
   */
  async function failLaunch(error: unknown): Promise<Result> {
    // `finish` threw this error to fail the workflow, so the run has already ended.
    if (error instanceof ApplicationFailure) throw error;
    const failure = isCancellation(error) ? undefined : { ...toStepFailure(error, result.host), step: currentStep };
    const outcome: RunEnding = failure ? { state: 'failed', failure } : { state: 'stopped', supersededBy };
    const ending = { ...outcome, ...steering.close() };
    if (targetHost && !isRejectedBeforeRun(failure?.code) && failure?.code !== 'HOST_LOST') {
      const argument = { ending, order: result.run === undefined ? runInput : undefined };
      await CancellationScope.nonCancellable(() => step('failLaunch', argument, { ...result, ...ending })).catch(
        (cleanupError: unknown) =>
          result.waiting ??
          result.warnings.push(`The clean-up did not finish: ${toStepFailure(cleanupError, result.host).message}`),
      );
    }
    if (failure?.code === 'HOST_LOST' && isStored && patched('storage'))
      return finish(await withLastCheckpoint({ ...result, waiting: undefined, ...ending }, options));
    const finalResult = await finish({ ...result, waiting: undefined, failure: undefined, ...ending });
    // A superseded launch completes its workflow normally, because nobody asked Temporal to cancel it.
    if (supersededBy === undefined) throw error;
    return finalResult;
  }

  return {
    /**
     * Lets any host check the request. If that host cannot take the launch, waits in the wait queue for one that can.
     */
    async pickHost() {
      // The first call cannot be cancelled, so that even a launch that is stopped immediately gets a record to resume
      // from.
      let hostPick = await CancellationScope.nonCancellable(() => step('pickHost', runInput));
      branch = hostPick.branch;
      if (hostPick.group !== undefined) membership = joinGroup(hostPick.group, hostPick.expects, onSuperseded);
      for (;;) {
        if (hostPick.hostId !== undefined) targetHost = { hostId: hostPick.hostId, ...hostPick.timing };
        if (result.waiting === undefined) return;
        // If the launch is stopped while queued, failLaunch has this host write a record to resume from. That is not
        // worth a long wait if the host has gone by then.
        if (targetHost) targetHost.hostLostMs = QUEUED_HOST_LOST_MS;
        // If a host took the launch from the wait queue but had just become full, the launch returns to the queue's
        // front.
        const priority = waitQueueOptions && { priorityKey: 1 };
        waitQueueOptions = { taskQueue: waitingQueue(workflowInfo().taskQueue, result.executor ?? ''), priority };
        hostPick = await step('pickHost', runInput);
      }
    },
    /** Stops the older launches of this launch's group, if it has a group. */
    supersedeOlder: () => membership?.becomeLeader(result.hostId, refSeenAt),
    async provision() {
      const provision = await step('provision', { ...nextStepCall(), order: runInput });
      if (provision.existing) return provision;
      steering.follow(provision.plan);
      isStored = provision.plan.stored === true;
      if (targetHost) targetHost.hasSlowHeartbeats = provision.plan.slowHeartbeats;
      return { ...provision, plan: withPatches(provision.plan) };
    },
    /** Returns whether the launch has a new head. */
    async syncWork(): Promise<boolean> {
      const { head } = result;
      await step('syncWork', nextStepCall());
      return result.head !== head;
    },
    step: (name: StepWithoutInput) => step(name, nextStepCall()),

    startAgent: () =>
      steering.deliver(countTurns(result.steps) === 0, (sent) => step('startAgent', { ...nextStepCall(), ...sent })),
    hasMessage: steering.hasMessage,
    async awaitAgent() {
      const { isChecked } = await steering.during(step('awaitAgent', nextStepCall()));
      return { isChecked: isChecked && patched('check') };
    },
    /** Returns false if the agent gets another turn. If the work has failed for good, the step fails. */
    async passesCheck(): Promise<boolean> {
      await step('runCheck', nextStepCall());
      return result.check?.passed === true;
    },

    /** Takes the snapshot and closes the run. It cannot be cancelled: the agent has finished, so there is nothing to stop. */
    snapshot() {
      steering.close();
      return CancellationScope.nonCancellable(() => step('snapshot', undefined));
    },
    complete: () => finish(result),

    failLaunch,
    /** Never settles, unless `hosts forget` declares the run's host gone. */
    endIfHostForgotten: () => whenHostForgotten(() => targetHost?.hostId).then(failLaunch),

    /** Ends the workflow with the result of an earlier run of the same launch. */
    endAs: finish,
  };
}
