// Each of these runs as a child workflow, and rejects with an error for `failureOf` where the SDK's method would reject.
import { executeChild } from '@temporalio/workflow';
import type { Answered, Message, Sent } from '../../contract/messages.ts';
import type {
  Applied,
  ApplyOptions,
  PublishOptions,
  PublishOutcome,
  Pushed,
  PushOptions,
  Removed,
  RemoveOptions,
  SnapshotTaken,
} from '../../contract/operations.ts';
import type { Result } from '../../contract/result.ts';
import { childOptions, runOperation, type StartLaunchOptions } from './children.ts';

/** Gives a running launch a message, which becomes a later turn of its agent. With `now`, it interrupts the current one. */
export function sendMessage(
  id: string,
  text: string,
  { now, ...options }: StartLaunchOptions & Pick<Message, 'now'> = {},
): Promise<Sent> {
  return runOperation('send', id, [{ text, now }], options);
}

/** Allows the call that the agent asked about. `question` is the `id` of the result's `question`. */
export function approve(id: string, question: string, options: StartLaunchOptions = {}): Promise<Answered> {
  return runOperation('answer', id, [question, true], options);
}

/** Like {@link approve}, but refuses the call. */
export function deny(id: string, question: string, options: StartLaunchOptions = {}): Promise<Answered> {
  return runOperation('answer', id, [question, false], options);
}

/** Stops a launch, and resolves once it has ended. `force` also ends a snapshot or a cleanup script that it waits for. */
export function stopLaunch(
  id: string,
  { force, ...options }: StartLaunchOptions & { force?: boolean } = {},
): Promise<Result> {
  return runOperation('stop', id, [{ force }], options);
}

/** Applies a finished launch's snapshot to a checkout on its host. */
export function applyLaunch(
  id: string,
  { taskQueue, ...options }: StartLaunchOptions & ApplyOptions = {},
): Promise<Applied> {
  return runOperation('apply', id, [options], { taskQueue });
}

/** Pushes a finished launch's work to its branch, and with `openPr` opens a pull request. */
export function pushLaunch(
  id: string,
  { taskQueue, ...options }: StartLaunchOptions & PushOptions = {},
): Promise<Pushed> {
  return runOperation('push', id, [options], { taskQueue });
}

/** Publishes what the request's `publish` asks for, as far as that is not published yet. */
export function publishLaunch(
  id: string,
  { taskQueue, ...options }: StartLaunchOptions & PublishOptions = {},
): Promise<PublishOutcome> {
  return runOperation('publish', id, [options], { taskQueue });
}

/** Takes a new snapshot of a finished launch's workspace. */
export function snapshotLaunch(id: string, options: StartLaunchOptions = {}): Promise<SnapshotTaken> {
  return runOperation('snapshot', id, [], options);
}

/** Removes a finished launch's workspace, record and log, and frees its id. Its snapshots are kept. */
export function removeLaunch(
  id: string,
  { force, ...options }: StartLaunchOptions & Pick<RemoveOptions, 'force'> = {},
): Promise<Removed> {
  return executeChild<(options: RemoveOptions) => Promise<Removed>>('remove', {
    ...childOptions(id, options),
    args: [{ force }],
  });
}
