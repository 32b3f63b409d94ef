// A workflow cannot send an Update, or read another workflow's history. So these workflows have an activity make the SDK's
// call, on any host. Each call is safe to repeat.
import { continueAsNew, workflowInfo } from '@temporalio/workflow';
import type { Activities } from '../activities/index.ts';
import { CALL_WAIT_MS } from '../contract/calls.ts';
import type { Answered, Sent } from '../contract/messages.ts';
import type { LaunchInput } from '../contract/request.ts';
import type { Result } from '../contract/result.ts';
import { hasEnded } from '../contract/steps.ts';
import { dispatch } from './dispatch.ts';
import { orFailWorkflow } from './step-runner.ts';

const OPTIONS = { retry: { maximumAttempts: 1 }, startToCloseTimeout: CALL_WAIT_MS + 10_000 };

function call<Name extends keyof Activities>(name: Name, argument: Parameters<Activities[Name]>[0], summary: string) {
  // A wait can last for days, and its heartbeats would be most of its cost.
  const heartbeatTimeout = name === 'awaitLaunch' ? undefined : '20s';
  return orFailWorkflow(dispatch(name, argument, { ...OPTIONS, heartbeatTimeout, summary }));
}

/** Gives the running launch `id` a message. */
export function send(id: unknown, message: unknown): Promise<Sent> {
  return call('sendMessage', { id, message }, 'Send the message');
}

/** Approves or denies the call that the agent of the launch `id` has asked about. */
export function answer(id: unknown, question: unknown, approved: unknown): Promise<Answered> {
  return call('sendAnswer', { id, question, approved }, 'Answer the question');
}

/** Stops the launch `id`, and returns its result once it has ended. */
export async function stop(id: unknown, options?: unknown): Promise<Result> {
  const result = await call('stopLaunch', { id, options }, 'Stop the launch');
  return hasEnded(result) ? result : wait(id);
}

/** Returns the result of the launch `id`, whether it has completed, failed or was stopped. */
export async function wait(id: unknown, options?: unknown): Promise<Result> {
  for (;;) {
    const result = await call('awaitLaunch', { id, options }, 'Wait for the launch');
    if (result) return result;
    if (workflowInfo().continueAsNewSuggested) await continueAsNew<typeof wait>(id, options);
  }
}

/** Returns the request that runs the launch `id` again as a new launch, on the same commit. */
export function rerunRequest(id: unknown, overrides?: unknown): Promise<LaunchInput> {
  return call('readRerunRequest', { id, overrides }, "Read the launch's request");
}
