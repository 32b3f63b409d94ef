import { defineUpdate, patched, setHandler, workflowInfo } from '@temporalio/workflow';
import { commandLine } from '../contract/command-line.ts';
import { LaunchFailure } from '../contract/failure.ts';
import {
  MAX_MESSAGES,
  MAX_WAITING_MESSAGES,
  messageTooLate,
  parseMessage,
  resumeAdvice,
  type Delivery,
  type Message,
  type Sent,
} from '../contract/messages.ts';
import { validatorOf } from './failure.ts';

/** Handles the Update `send`, and holds each message until the turn that has it has started. */
export function openInbox(isInteractive: () => boolean) {
  const { workflowId: id } = workflowInfo();
  const waiting: Message[] = [];
  let count = 0;
  let state: 'open' | 'closed' | 'unsupported' = 'open';

  function validate(input: unknown): void {
    parseMessage(input);
    const refuse = (reason: string, hint: string) => new LaunchFailure('MESSAGE_REFUSED', reason, { hint });
    const resume = `Once it has ended, ${resumeAdvice(id)}`;
    if (state === 'closed') throw messageTooLate(id);
    if (state === 'unsupported') throw refuse(`An older worker started ${id}, so it takes no messages.`, resume);
    if (isInteractive())
      throw refuse(`The agent of ${id} is interactive.`, `Type to it with \`${commandLine('attach', id)}\`.`);
    if (count >= MAX_MESSAGES) throw refuse(`A run takes at most ${MAX_MESSAGES} messages.`, resume);
    if (waiting.length >= MAX_WAITING_MESSAGES)
      throw refuse(`${MAX_WAITING_MESSAGES} messages are waiting already.`, 'Send it again once a turn has ended.');
  }

  const accept = (input: unknown): Sent => ({ id, number: ++count, waiting: waiting.push(parseMessage(input)) - 1 });
  setHandler(defineUpdate<Sent, [unknown]>('send'), accept, { validator: validatorOf(validate) });
  const hasMessage = () => state === 'open' && waiting.length > 0 && patched('send');

  return {
    hasMessage,
    hasUrgentMessage: () => state === 'open' && waiting.some(({ now }) => now),
    /**
     * Starts a turn with the next message. A message with `now` is delivered together with all earlier ones, so that
     * their order is kept. The first turn has the agent's task, and takes no other message.
     */
    deliver: async (isFirstTurn: boolean, startTurn: (delivery?: Delivery) => Promise<unknown>): Promise<void> => {
      const urgent = waiting.findLastIndex(({ now }) => now) + 1;
      const taken = hasMessage() ? waiting.slice(0, urgent || (isFirstTurn ? 0 : 1)) : [];
      const message = taken.map(({ text }) => text).join('\n\n');
      await startTurn(taken.length > 0 ? { message, messageCount: taken.length } : undefined);
      waiting.splice(0, taken.length);
    },
    /** For a run on a host that cannot deliver messages. */
    disable: () => void (state = 'unsupported'),
    /** Refuses further messages. Returns the result's field for those that are left. */
    close(): { undelivered?: string[] } {
      state = 'closed';
      return waiting.length > 0 ? { undelivered: waiting.map(({ text }) => text) } : {};
    },
  };
}
