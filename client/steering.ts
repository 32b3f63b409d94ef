import { randomUUID } from 'node:crypto';
import { WorkflowNotFoundError, WorkflowUpdateFailedError } from '@temporalio/client';
import { ApplicationFailure } from '@temporalio/common';
import { invalidRequest, LaunchFailure, launchNotFound } from '../contract/failure.ts';
import { messageTooLate, parseMessage, questionNotFound, type Answered, type Sent } from '../contract/messages.ts';
import { parseId } from '../contract/parse-request.ts';
import type { Failure } from '../contract/result.ts';
import { RUN_TYPES } from './find.ts';
import { abortable } from './history.ts';
import type { Session } from './session.ts';
import { requireWorker, WORKER_HINT } from './workers.ts';
import { isClosed, describeExecution } from './workflow-status.ts';

/** Options for `Launch.send`. */
export interface SendOptions {
  /**
   * Interrupts the current turn first. Messages that are still waiting are delivered in the same turn, before this one.
   *
   * @default false
   */
  now?: boolean;
  /**
   * Makes the call safe to repeat: a run takes only one message with this key. It is Temporal's update id.
   *
   * @default a random key
   */
  key?: string;
}

/** An Update needs a worker, and Temporal takes up to ten seconds to give up on one that was killed. */
const UPDATE_TIMEOUT_MS = 30_000;

export async function sendMessage(session: Session, id: string, text: string, options: SendOptions): Promise<Sent> {
  const { now, key = randomUUID() } = options;
  if (!/^[\w.:/-]{1,200}$/.test(key)) throw invalidRequest('key', 'must be up to 200 letters, digits and _.:/-');
  return update(session, id, {
    name: 'send',
    argument: parseMessage({ text, now }),
    updateId: `send/${key}`,
    tooLate: messageTooLate(id),
    ifUnanswered: `The message may still be delivered. Sent again with --key ${key}, it is delivered only once.`,
  });
}

export function answerQuestion(session: Session, id: string, name: 'approve' | 'deny', question: string) {
  return update<Answered>(session, id, {
    name,
    argument: question,
    // The same answer may be given twice, as by a caller that has lost the first response.
    updateId: `${name}/${question.slice(0, 100)}`,
    tooLate: questionNotFound(id, question),
    ifUnanswered: 'The answer may still arrive, and it is safe to give it again.',
  });
}

interface Update {
  name: string;
  argument: unknown;
  updateId: string;
  /** The error if the run has ended. */
  tooLate: LaunchFailure;
  ifUnanswered: string;
}

async function update<T>(session: Session, id: string, { name, argument, updateId, tooLate, ifUnanswered }: Update) {
  const latest = await describeExecution(session, parseId(id));
  if (!latest || !RUN_TYPES.includes(latest.type)) throw launchNotFound(id);
  if (!isClosed(latest)) await requireWorker(session);
  const timeout = AbortSignal.timeout(UPDATE_TIMEOUT_MS);
  const handle = session.client.workflow.getHandle(id, latest.runId);
  try {
    // A closed workflow still answers an Update that it has handled.
    return await abortable(session, AbortSignal.any([session.signal, timeout]), () =>
      handle.executeUpdate<T, [unknown]>(name, { args: [argument], updateId }),
    );
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) throw tooLate;
    if (timeout.aborted)
      throw new LaunchFailure('NO_WORKER', `No worker has answered. ${ifUnanswered}`, { hint: WORKER_HINT });
    if (!(error instanceof WorkflowUpdateFailedError)) throw error;
    const { cause } = error;
    const { failure } = (cause instanceof ApplicationFailure ? (cause.details?.[0] ?? {}) : {}) as {
      failure?: Failure;
    };
    if (failure) throw LaunchFailure.from(failure);
    throw new LaunchFailure(tooLate.code, `The workflow did not take it: ${cause?.message ?? error.message}`, {
      hint: tooLate.hint,
    });
  }
}
