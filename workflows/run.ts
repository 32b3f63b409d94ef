import {
  allHandlersFinished,
  ApplicationFailure,
  CancellationScope,
  condition,
  defineQuery,
  defineUpdate,
  isCancellation,
  setCurrentDetails,
  setHandler,
  workflowInfo,
  type ActivityOptions,
} from '@temporalio/workflow';
import type { Activities } from '../activities/index.ts';
import { isRefusal } from '../contract/failure.ts';
import { waitingQueue } from '../contract/fleet.ts';
import type { Result } from '../contract/result.ts';
import {
  addStep,
  emptyResult,
  type StepCall,
  type RunEnding,
  type RunInput,
  type StepName,
} from '../contract/steps.ts';
import { dispatch, type Answer, type Destination } from './dispatch.ts';
import { failedReport, failureOf, workflowFailure } from './failure.ts';
import { joinGroup } from './group.ts';
import { details, stepSummary } from './summaries.ts';

type PlainStep = 'clone' | 'fetchRef' | 'verifyHead' | 'runSetup' | 'startAgent' | 'awaitAgent';

const BRIEF_WAIT_MS = 4000;

/** Keeps the result of one run as its steps report, and ends the workflow with it. */
export function beginRun(order: RunInput, options: ActivityOptions) {
  let result = emptyResult(workflowInfo().workflowId);
  let destination: Destination | undefined;
  let branch: string | undefined;
  let current: StepName = 'pickHost';
  let place = 0;
  let line: ActivityOptions | undefined;
  let membership: ReturnType<typeof joinGroup> | undefined;
  let supersededBy: string | undefined;
  const scope = CancellationScope.current();

  // The SDK mostly reads history instead, which needs no worker.
  setHandler(defineQuery<Result>('status'), () => result);
  setHandler(defineUpdate<Result>('started'), async () => {
    await CancellationScope.nonCancellable(() => condition(() => result.state !== 'preparing'));
    return result;
  });

  function show(next: Result): void {
    result = next;
    setCurrentDetails(details(result, branch));
  }

  async function step<Name extends StepName>(name: Name, argument: Parameters<Activities[Name]>[0], story = result) {
    current = name;
    try {
      const answer: Answer<StepName> = await dispatch(
        name,
        argument,
        { ...options, ...(name === 'pickHost' && line), summary: stepSummary(name, story, branch) },
        name === 'pickHost' ? undefined : destination,
      );
      show(addStep(result, name, answer));
      return answer as Answer<Name>;
    } catch (error) {
      const report = failedReport(error);
      if (report) show(addStep(result, name, report));
      throw error;
    }
  }

  function giveWay(newer: string): void {
    if (!scope.consideredCancelled) supersededBy = newer;
    scope.cancel();
  }

  const next = (): StepCall => ({ place: ++place });

  async function end(final: Result): Promise<Result> {
    show(final);
    await CancellationScope.nonCancellable(() => condition(allHandlersFinished));
    if (final.failure) throw workflowFailure(final.failure, final);
    return final;
  }

  return {
    /** Asks any host, and then stands in line until one has room. */
    async pickHost() {
      // The first answer is not cancelled, so that even a launch that is stopped at once has a record to resume from.
      let pick = await CancellationScope.nonCancellable(() => step('pickHost', order));
      branch = pick.branch;
      if (pick.group !== undefined) membership = joinGroup(pick.group, giveWay);
      for (;;) {
        if (pick.hostId !== undefined) destination = { hostId: pick.hostId, ...pick.timing };
        if (result.waiting === undefined) return;
        // A stop has that host make a record, to resume from. If it has gone by then, that is not worth a wait.
        if (destination) destination.hostLostMs = BRIEF_WAIT_MS;
        // One that was called up by a host which had just filled goes back to the front.
        const priority = line && { priorityKey: 1 };
        line = { taskQueue: waitingQueue(workflowInfo().taskQueue, result.executor ?? ''), priority };
        pick = await step('pickHost', order);
      }
    },
    supersedeOlder: () => membership?.lead(),
    provision: () => step('provision', { ...next(), order }),
    step: (name: PlainStep) => step(name, next()),

    /** The agent has finished, so there is nothing left for a cancel to stop. */
    async snapshot(): Promise<Result> {
      await CancellationScope.nonCancellable(() => step('snapshot', undefined));
      return end(result);
    },

    /** The one failure path, for a stop too. What goes wrong on it becomes a warning, and never hides the cause. */
    async failLaunch(error: unknown): Promise<Result> {
      // `end` has spoken already: the error is the workflow's own failure.
      if (error instanceof ApplicationFailure) throw error;
      const failure = isCancellation(error) ? undefined : { ...failureOf(error, result.host), step: current };
      const ending: RunEnding = failure ? { state: 'failed', failure } : { state: 'stopped', supersededBy };
      if (destination && !isRefusal(failure?.code) && failure?.code !== 'HOST_LOST') {
        const argument = { ending, order: result.run === undefined ? order : undefined };
        await CancellationScope.nonCancellable(() => step('failLaunch', argument, { ...result, ...ending })).catch(
          (trouble: unknown) =>
            result.waiting ??
            result.warnings.push(`The clean-up did not finish: ${failureOf(trouble, result.host).message}`),
        );
      }
      const final = await end({ ...result, waiting: undefined, failure: undefined, ...ending });
      // Nobody has cancelled a launch that was superseded, so its workflow completes.
      if (supersededBy === undefined) throw error;
      return final;
    },

    /** Ends as the earlier run of the same launch did. */
    endAs: end,
  };
}
