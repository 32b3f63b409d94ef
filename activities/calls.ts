import { Context } from '@temporalio/activity';
import * as z from 'zod';
import { CALL_WAIT_MS, type WaitCall } from '../contract/calls.ts';
import { parseMessage, type Answered, type Message, type Sent } from '../contract/messages.ts';
import { strictObject } from '../contract/object-schemas.ts';
import { parse } from '../contract/parse.ts';
import { parseChanges, parseId, parseLaunchInput, toInvalidRequest } from '../contract/parse-request.ts';
import type { LaunchInput, RequestChanges } from '../contract/request.ts';
import type { Result } from '../contract/result.ts';
import { withDeadline } from '../system/promises.ts';
import { withHeartbeat, type HeartbeatDependencies } from './activity.ts';

/** The SDK's calls, as the worker makes them with its own connection to Temporal. The signal ends their waits. */
export type SdkCalls = (signal: AbortSignal) => {
  send: (id: string, message: Message, key: string) => Promise<Sent>;
  answer: (id: string, question: string, approved: boolean) => Promise<Answered>;
  stop: (id: string, options: { force?: boolean }) => Promise<Result>;
  wait: (id: string, call: WaitCall) => Promise<Result>;
  rerunRequest: (id: string, overrides: RequestChanges) => Promise<LaunchInput>;
};

const answerSchema = strictObject({ question: z.string().max(200), approved: z.boolean() });
const stopSchema = strictObject({ force: z.boolean().optional() });
const waitSchema = strictObject({
  runId: z.string().max(100).optional(),
  until: z.enum(['end', 'question', 'now']).optional(),
});

/** The activities of workflows/calls.ts. Their arguments can come from any Temporal client, so they are parsed here. */
export function callActivities(dependencies: HeartbeatDependencies, callsWith: SdkCalls) {
  const perform = <T>(work: (signal: AbortSignal, runId: string) => Promise<T>) =>
    withHeartbeat(dependencies, 'TEMPORAL_UNAVAILABLE', ({ runId }) =>
      work(Context.current().cancellationSignal, runId),
    );

  return {
    sendMessage: ({ id, message }: Record<'id' | 'message', unknown>) =>
      perform((signal, runId) => callsWith(signal).send(parseId(id), parseMessage(message), runId)),

    sendAnswer: ({ id, ...given }: Record<'id' | 'question' | 'approved', unknown>) =>
      perform((signal) => {
        const { question, approved } = parse(answerSchema, given, toInvalidRequest);
        return callsWith(signal).answer(parseId(id), question, approved);
      }),

    stopLaunch: ({ id, options }: Record<'id' | 'options', unknown>) =>
      perform((signal) => callsWith(signal).stop(parseId(id), parse(stopSchema, options ?? {}, toInvalidRequest))),

    /** Returns null if the launch is not that far after `CALL_WAIT_MS`. */
    awaitLaunch: ({ id, options }: Record<'id' | 'options', unknown>) =>
      perform(async (signal) => {
        const { request, ...others } = (options ?? {}) as { request?: unknown };
        const call = {
          ...parse(waitSchema, others, toInvalidRequest),
          request: request === undefined ? undefined : parseLaunchInput(request),
        };
        const deadline = { ms: CALL_WAIT_MS, reason: new Error('The launch is still running.') };
        return withDeadline(signal, deadline, (limited) =>
          callsWith(limited)
            .wait(parseId(id), call)
            .catch((error: unknown) => {
              if (limited.reason !== deadline.reason) throw error;
              return null;
            }),
        );
      }),

    readRerunRequest: ({ id, overrides }: Record<'id' | 'overrides', unknown>) =>
      perform((signal) => callsWith(signal).rerunRequest(parseId(id), parseChanges(overrides ?? {}))),
  };
}
