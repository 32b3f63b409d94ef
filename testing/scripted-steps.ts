import { once } from 'node:events';
import type { Activities } from '../activities/index.ts';
import { reportOrThrow, withHeartbeat, type HeartbeatDependencies } from '../activities/activity.ts';
import { groupFields, timingOf } from '../activities/pick-host.ts';
import { LaunchFailure, toFailure, type FailureCode } from '../contract/failure.ts';
import { branchOfBase } from '../contract/refs.ts';
import { isChecked } from '../contract/request.ts';
import type { ResultUpdate } from '../contract/result.ts';
import { addStep, countTurns, type RunInput, type StepName, type StepReport } from '../contract/steps.ts';
import { expectedSha, selectionOf } from '../host/context/selection.ts';
import { parseRunInput, requestFields } from '../host/lifecycle/run-input.ts';
import type { RunKey } from '../host/records/run-state.ts';
import { unlessAborted } from '../system/promises.ts';
import type { Script, ScriptedCall, ScriptedUpdate, StepCallDetails } from './script.ts';
import {
  admit,
  madeUpCommit,
  madeUpSnapshot,
  requireLaunch,
  type Launches,
  type ScriptedLaunch,
} from './scripted-launch.ts';

export interface ScriptedHost extends HeartbeatDependencies {
  taskQueue: string;
  script: Script;
  launches: Launches;
  calls: ScriptedCall[];
}

export const SCRIPTED_HOST = { host: 'scripted', hostId: 'scripted' };

type ScriptedStep = keyof NonNullable<Script['steps']>;
type StepActivities = Pick<Activities, StepName | 'interruptAgent' | 'awaitQuestion' | 'answerQuestion'>;
/** Gives a step's fields for the result, from those that its script has returned. */
type Complete = (launch: ScriptedLaunch, update: ScriptedUpdate) => ResultUpdate;

/** The activities of the launch workflow, with the script in place of git, the scripts and the agent. */
export function scriptedSteps(host: ScriptedHost): StepActivities {
  const { launches, script, calls } = host;
  const onLaunch = <T>(work: (launch: ScriptedLaunch) => T | Promise<T>) =>
    withHeartbeat(host, 'INTERNAL_ERROR', async ({ id }) => work(requireLaunch(launches, id)));

  async function perform(
    launch: ScriptedLaunch,
    name: ScriptedStep,
    code: FailureCode,
    complete: Complete = () => ({}),
  ) {
    calls.push({ id: launch.result.id, kind: 'step', name });
    const signal =
      name === 'awaitAgent' ? AbortSignal.any([launch.closed.signal, launch.turnEnded.signal]) : launch.closed.signal;
    let outcome;
    try {
      const scripted = Promise.resolve(script.steps?.[name]?.(detailsOf(launch, signal)));
      const update = (await unlessAborted(scripted, signal).catch(ignoreInterruption(launch))) ?? {};
      const { check, snapshot, ...fields } = update;
      const { failure, ...found } = { ...complete(launch, { ...fields, check, snapshot }), ...fields };
      outcome = { ms: 0, found, failure };
    } catch (error) {
      launch.closed.signal.throwIfAborted();
      outcome = { ms: 0, found: {}, failure: toFailure(error, code) };
    }
    launch.result = addStep(launch.result, name, outcome);
    return reportOrThrow(outcome);
  }
  const step = (name: ScriptedStep, code: FailureCode, complete?: Complete) => (): Promise<StepReport> =>
    onLaunch((launch) => perform(launch, name, code, complete));

  return {
    pickHost: (input) =>
      withHeartbeat(host, 'INVALID_REQUEST', ({ id }) => {
        const { kind, request } = parseRunInput(id, input);
        const found = { ...requestFields(request), ...SCRIPTED_HOST };
        const group = kind === 'launch' ? groupFields(host.taskQueue, request) : {};
        return Promise.resolve({ ms: 0, found, timing: timingOf(host.config), hostId: SCRIPTED_HOST.hostId, ...group });
      }),
    provision: ({ order }) =>
      withHeartbeat(host, 'PROVISION_FAILED', async ({ id, runId }) => {
        const existing = admit(launches, { id, runId }, parseRunInput(id, order));
        if (existing) return { ms: 0, found: {}, existing };
        const launch = requireLaunch(launches, id);
        const { request, run, checkout } = launch;
        const fields = { ...requestFields(request), ...SCRIPTED_HOST, run, workspace: '/scripted', ...checkout };
        return { ...(await perform(launch, 'provision', 'PROVISION_FAILED', () => fields)), plan: planOf(launch) };
      }),
    clone: step('clone', 'CLONE_FAILED'),
    fetchRef: async () => ({ ...(await step('fetchRef', 'CHECKOUT_FAILED', checkOut)()), refSeenAt: Date.now() }),
    verifyHead: step('verifyHead', 'HEAD_MISMATCH'),
    syncWork: step('syncWork', 'SYNC_FAILED'),
    preparePublish: step('preparePublish', 'PUBLISH_FAILED'),
    fetchCompanions: step('fetchCompanions', 'CHECKOUT_FAILED'),
    runSetup: step('runSetup', 'SETUP_FAILED'),
    startAgent: ({ message }) =>
      onLaunch((launch) => {
        Object.assign(launch, { message, turnEnded: new AbortController() });
        return perform(launch, 'startAgent', 'AGENT_START_FAILED', () => ({ state: 'running' }));
      }),
    awaitAgent: () =>
      onLaunch(async (launch) => {
        const agent = { name: launch.request.agent.name, exitCode: 0 };
        const report = await perform(launch, 'awaitAgent', 'AGENT_FAILED', () => ({ agent })).finally(() => {
          launch.turnEnded.abort();
          launch.events.emit('change');
        });
        return { ...report, ...(isChecked(launch.request) && { isChecked: true }) };
      }),
    runCheck: step('runCheck', 'CHECK_FAILED', checkOutcome),
    snapshot: step('snapshot', 'SNAPSHOT_FAILED', (launch, { snapshot }) => ({
      state: 'completed',
      snapshot: (launch.snapshot = madeUpSnapshot(launch, snapshot)),
    })),
    publish: step('publish', 'PUBLISH_FAILED', (launch) => ({
      state: 'completed',
      published: madeUpPublication(launch),
    })),
    failLaunch: ({ ending, order }) =>
      withHeartbeat(host, 'CLEANUP_FAILED', async ({ id, runId }) => {
        // A run that is stopped before `provision` is recorded all the same, unless the host would have refused it.
        if (order && launches.get(id)?.runId !== runId) admitUnlessRefused(launches, { id, runId }, order);
        const launch = launches.get(id);
        if (launch?.runId !== runId) return { ms: 0, found: {} };
        launch.closed.abort(new LaunchFailure('STOPPED', 'The launch was stopped.'));
        const report = { ms: 0, found: { ...ending, ...(await lastSnapshot(script, launch)) } };
        launch.result = addStep(launch.result, 'failLaunch', report);
        return report;
      }),

    interruptAgent: () =>
      onLaunch(({ turnEnded }) => {
        turnEnded.abort();
      }),
    awaitQuestion: ({ known }) =>
      onLaunch(async (launch) => {
        const { turnEnded, events } = launch;
        while (!turnEnded.signal.aborted && launch.question?.id === known) await once(events, 'change');
        return turnEnded.signal.aborted ? { hasEnded: true } : { question: launch.question };
      }),
    answerQuestion: ({ question, approved }) =>
      onLaunch(({ events }) => {
        events.emit(question, approved);
      }),
  };
}

function admitUnlessRefused(launches: Launches, key: RunKey, order: RunInput): void {
  try {
    admit(launches, key, parseRunInput(key.id, order));
  } catch (error) {
    if (!(error instanceof LaunchFailure)) throw error;
  }
}

/** A run that fails after its agent has started keeps its work, so the script of the snapshot step is asked for it. */
async function lastSnapshot({ steps }: Script, launch: ScriptedLaunch): Promise<ResultUpdate> {
  const { result } = launch;
  if (countTurns(result.steps) === 0 || result.steps.some(({ name }) => name === 'snapshot')) return {};
  const scripted = await (async () => steps?.snapshot?.(detailsOf(launch, new AbortController().signal)))().catch(
    () => undefined,
  );
  return { snapshot: (launch.snapshot = madeUpSnapshot(launch, scripted?.snapshot)) };
}

function detailsOf(launch: ScriptedLaunch, signal: AbortSignal): StepCallDetails {
  const { result, run, request, isSync, message, events } = launch;
  const setQuestion = (question: ScriptedLaunch['question']) => {
    launch.question = question;
    events.emit('change');
  };
  async function ask(tool: string, input: string): Promise<boolean> {
    const id = `q-${crypto.randomUUID().slice(0, 8)}`;
    setQuestion({ id, tool, input });
    try {
      return (await once(events, id, { signal }))[0] === true;
    } finally {
      setQuestion(undefined);
    }
  }
  return { id: result.id, run, turn: countTurns(result.steps), request, isSync, message, signal, ask };
}

/** A turn that a message interrupts has not failed. */
function ignoreInterruption({ turnEnded }: ScriptedLaunch) {
  return (error: unknown): undefined => {
    if (error !== turnEnded.signal.reason) throw error;
  };
}

function planOf({ request, checkout, isSync }: ScriptedLaunch) {
  return {
    checkout: checkout === undefined,
    setup: (request.setup ?? request.warm) !== undefined,
    sync: isSync,
    companions: request.companions !== undefined,
    publish: request.publish !== undefined,
    messages: true,
    questions: request.agent.permissions === 'ask',
  };
}

function checkOut(launch: ScriptedLaunch, { head: scriptedHead }: ScriptedUpdate): ResultUpdate {
  const { request, result } = launch;
  const name = branchOfBase(request.base ?? request.defaultBranch ?? 'main');
  const base = { ref: `origin/${name}`, branch: name, commit: madeUpCommit(request.repo, name) };
  const { branch, isExplicit } = selectionOf({ id: result.id, request });
  const known = request.commit ?? expectedSha(request);
  const head =
    scriptedHead ?? known + (isExplicit ? madeUpCommit(request.repo, branch) : base.commit).slice(known.length);
  return (launch.checkout = { branch, head, base });
}

/** Like the real step, it fails the launch once no attempt is left. */
function checkOutcome({ request, result, run }: ScriptedLaunch, { check: given }: ScriptedUpdate): ResultUpdate {
  const attempts = result.steps.filter(({ passed }) => passed === false).length + 1;
  const check = { passed: true, output: '', tree: madeUpCommit('tree', result.id, run), ...given, attempts };
  if (check.passed || attempts < (request.check?.attempts ?? 1)) return { check };
  return {
    check,
    failure: { code: 'CHECK_FAILED', message: 'The check failed, and no attempt is left.', output: check.output },
  };
}

export function madeUpPublication({ request: { repo, publish = {} }, checkout, result, run }: ScriptedLaunch) {
  const branch = typeof publish.branch === 'string' ? publish.branch : checkout?.branch;
  return {
    ...((publish.branch ?? publish.pullRequest) && { branch, commit: madeUpCommit('pushed', result.id, run) }),
    ...(publish.pullRequest && { pullRequest: { number: 1, url: `${repo}/pull/1` } }),
    ...(publish.review && { review: { id: 1, url: `${repo}/review/1` } }),
  };
}
