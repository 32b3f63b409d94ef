// The Updates with which a caller steers a running launch. Workflows import this file, so it does not use zod.
import { commandLine } from './command-line.ts';
import { invalidRequest, LaunchFailure } from './failure.ts';
import { normalizeText, quoted } from './text.ts';

const MAX_MESSAGE_BYTES = 16 * 1024;
/** These three limit the size of a run's history. */
export const MAX_WAITING_MESSAGES = 10;
export const MAX_MESSAGES = 200;
export const MAX_QUESTIONS = 500;

/** The argument of the Update `send`. A string counts as its `text`. */
export interface Message {
  /** What to tell the agent, up to 16 KiB. */
  text: string;
  /**
   * Interrupts the current turn first.
   * @default false
   */
  now?: boolean;
}

/** What `startAgent` is given of the messages for its turn. The SDK reads the count from the history. */
export interface Delivery {
  message: string;
  messageCount: number;
}

/** The result of `send`. */
export interface Sent {
  /** The launch's id. */
  id: string;
  /** The message's number in this run, from 1. */
  number: number;
  /** How many earlier messages are still waiting for their turn. */
  waiting: number;
}

/** The result of `approve` and `deny`. */
export interface Answered {
  /** The launch's id. */
  id: string;
  /** The question's id. */
  question: string;
  /** True for `approve`, and false for `deny`. */
  approved: boolean;
}

/** Validates the argument of `send`, which any Temporal client may have written. */
export function parseMessage(input: unknown): Message {
  const fields = (typeof input === 'object' && input !== null ? input : { text: input }) as Record<string, unknown>;
  const { text, now = false, ...others } = fields;
  const [unknown] = Object.keys(others);
  if (unknown !== undefined)
    throw invalidRequest('message', `has no field ${quoted(unknown)}.`, 'Write it as { text, now }.');
  if (typeof now !== 'boolean') throw invalidRequest('now', 'must be true or false.');
  if (typeof text !== 'string' || text.trim() === '') throw invalidRequest('text', 'must be text that is not empty.');
  if (text.includes('\0')) throw invalidRequest('text', 'holds a NUL character.');
  if (new TextEncoder().encode(text).length > MAX_MESSAGE_BYTES)
    throw invalidRequest('text', `is over the limit of ${MAX_MESSAGE_BYTES} bytes.`);
  return { text: normalizeText(text), now };
}

export function messageTooLate(id: string): LaunchFailure {
  return new LaunchFailure('MESSAGE_REFUSED', `The message comes too late: the agent of ${id} has no further turn.`, {
    hint: resumeAdvice(id),
  });
}

export function resumeAdvice(id: string): string {
  return `\`${commandLine('resume', id)}\` runs it again. For an agent that has a prompt, add --prompt TEXT to continue its conversation.`;
}

/** `open` is the id of the question that the launch is waiting on, if there is one. */
export function questionNotFound(id: string, question: unknown, open?: string): LaunchFailure {
  const hint =
    open === undefined
      ? 'It has no open question. A question closes when it is answered, and when its turn ends.'
      : `Its open question is ${open}. \`${commandLine('status', id)}\` shows it.`;
  return new LaunchFailure('QUESTION_NOT_FOUND', `${id} is not waiting for an answer to ${quoted(String(question))}.`, {
    hint,
  });
}
