import { stripVTControlCharacters } from 'node:util';
import { mask } from '../../../contract/mask.ts';
import { MAX_QUESTION_CHARACTERS, printable } from '../../../contract/text.ts';
import type { AgentReport } from '../../protocol.ts';

export type Transcript = ReturnType<typeof createTranscript>;

export interface Usage {
  /** All input tokens, including the cached ones. */
  input?: unknown;
  cached?: unknown;
  output?: unknown;
  usd?: unknown;
}

type Fields = Record<string, unknown>;

const MAX_EXCERPT_LINES = 12;
const MAX_LINE_CHARACTERS = 300;
const MAX_MESSAGE_CHARACTERS = 32_000;
const MAX_DENIED = 20;
const MAX_OPEN_CALLS = 200;

/**
 * The names that the agents use for fields of a tool's input: the subject of the call, and the old and new text of an
 * edit.
 */
const SUBJECT_FIELDS = ['command', 'cmd', 'file_path', 'filePath', 'path', 'pattern', 'url', 'query', 'description'];
const OLD_TEXT_FIELDS = ['old_string', 'oldString', 'old_str', 'oldText'];
const NEW_TEXT_FIELDS = ['new_string', 'newString', 'new_str', 'newText', 'content', 'file_text', 'fileText'];

/**
 * Builds the readable transcript of a turn, in the same format for every agent, and collects the agent's report. Values
 * from the agent are typed `unknown`, because nothing has validated them.
 */
export function createTranscript(secrets: readonly string[]) {
  const report: Omit<AgentReport, 'complaint'> = { isFinished: false };
  const calls = new Map<unknown, { tool: string; input: string }>();
  let pendingText = '';
  let isMidMessage = false;
  let session: string | undefined;
  let hasModelResponded = false;
  let reportsOnInterrupt = false;
  /** The sum over single calls of the model, for a turn that is killed before it reports its total. */
  let callUsage: { lastId: unknown; sum: AgentReport['usage'] } | undefined;

  /** Masks secrets before it truncates, so that no part of a secret is left visible. */
  const truncate = (value: unknown, maxLength: number) => {
    const text = mask(textOf(value), secrets);
    // Copy through a Buffer, because a slice of a string keeps the whole event in memory.
    return text.length <= maxLength ? text : `${Buffer.from(text.slice(0, maxLength - 1)).toString()}…`;
  };
  const addLine = (text: string) => {
    pendingText += `${isMidMessage ? '\n' : ''}${sanitize(text)}\n`;
    isMidMessage = false;
  };
  const addExcerpt = (mark: string, value: unknown) => {
    const text = mask(textOf(value), secrets).trimEnd();
    const lines = text === '' ? [] : text.split('\n', MAX_EXCERPT_LINES + 1);
    for (const [index, line] of lines.entries())
      addLine(`  ${mark} ${index < MAX_EXCERPT_LINES ? truncate(line, MAX_LINE_CHARACTERS) : '…'}`);
  };
  const describe = (tool: unknown, input: unknown) => ({
    tool: truncate(tool, 100),
    input: truncate(fieldOf(input, SUBJECT_FIELDS) ?? input, MAX_LINE_CHARACTERS),
  });

  /** Undefined until the model has responded, because the agent may have saved no session to resume before that. */
  const resumableSession = () => (hasModelResponded ? session : undefined);

  return {
    /** Adds a chunk of a message that the agent streams. */
    addMessageChunk(text: unknown) {
      if (typeof text !== 'string' || text === '') return;
      const before = isMidMessage ? (report.message ?? '') : '';
      if (before.length < MAX_MESSAGE_CHARACTERS) report.message = truncate(before + text, MAX_MESSAGE_CHARACTERS);
      pendingText += sanitize(text);
      [isMidMessage, hasModelResponded] = [true, true];
    },
    addMessage(text: unknown) {
      if (typeof text !== 'string' || text.trim() === '') return;
      addLine(text.trim());
      [report.message, hasModelResponded] = [truncate(text.trim(), MAX_MESSAGE_CHARACTERS), true];
    },
    addToolCall(id: unknown, tool: unknown, input: unknown) {
      if (id !== undefined && calls.has(id)) return;
      const call = describe(tool, input);
      if (calls.size >= MAX_OPEN_CALLS) calls.delete(calls.keys().next().value);
      if (typeof id === 'string' && id.length < 200) calls.set(id, call);
      addLine(`> ${call.tool} ${call.input}`.trimEnd());
      addExcerpt('-', fieldOf(input, OLD_TEXT_FIELDS));
      addExcerpt('+', fieldOf(input, NEW_TEXT_FIELDS));
      hasModelResponded = true;
    },
    addEdit(removed: unknown, added: unknown) {
      addExcerpt('-', removed);
      addExcerpt('+', added);
    },
    addToolResult(output: unknown, hasFailed = false) {
      addExcerpt(hasFailed ? '!' : '|', textOf(output) || (hasFailed ? 'failed' : ''));
    },
    addDenial(id: unknown, tool?: unknown, input?: unknown) {
      const call = calls.get(id) ?? describe(tool, input);
      if ((report.denied ??= []).length < MAX_DENIED) report.denied.push(call);
      addLine(`! denied: ${call.tool} ${call.input}`.trimEnd());
    },
    /** Adds a notice that comes from the agent's program, not from its model. */
    addNotice(text: unknown) {
      if (textOf(text) !== '') addLine(`! ${truncate(text, 1000)}`);
    },
    /** Adds a line of output that is not an event. */
    addPlainLine(line: string) {
      addLine(line);
    },
    setSession(id: unknown) {
      // The id is validated, because it becomes a command-line argument of the next run.
      if (typeof id === 'string' && /^\w[\w.:-]{0,199}$/.test(id)) session = id;
    },
    addUsage({ input, cached, output, usd }: Usage) {
      if (typeof usd === 'number') report.costUsd = (report.costUsd ?? 0) + toCount(usd);
      if (input === undefined && output === undefined) return;
      report.usage = addTokens(report.usage, { input, cached, output });
    },
    /** An agent repeats a call's usage with each block of the model's response. */
    addCallUsage(callId: unknown, usage: Usage) {
      if (!callUsage || callId !== callUsage.lastId)
        callUsage = { lastId: callId, sum: addTokens(callUsage?.sum, usage) };
    },
    expectReportOnInterrupt() {
      reportsOnInterrupt = true;
    },
    reportsOnInterrupt: () => reportsOnInterrupt,
    /** Unlike the log, a question has the whole input, because each part of it may decide the answer. */
    describeQuestion(tool: unknown, input: unknown) {
      const { command, description: _, ...others } = (typeof input === 'object' ? (input ?? {}) : {}) as Fields;
      const isOnlyCommand = typeof command === 'string' && Object.keys(others).length === 0;
      const whole = isOnlyCommand ? command : typeof input === 'string' ? input : JSON.stringify(input ?? {});
      const isCut = mask(whole, secrets).length > MAX_QUESTION_CHARACTERS;
      return { tool: truncate(tool, 100), input: truncate(whole, MAX_QUESTION_CHARACTERS), ...(isCut && { isCut }) };
    },
    addQuestion(id: string) {
      addLine(`? waiting for an answer to ${id}`);
    },
    fail(message: unknown, status?: unknown) {
      report.error = {
        message: truncate(message, 1000).trim() || 'The agent gave no reason.',
        status: toCount(status),
      };
      addLine(`! error: ${report.error.message}`);
    },
    /** Records that the stream reported the end of the turn. Does not clear an earlier error. */
    finish(finalMessage?: unknown) {
      report.isFinished = true;
      if (typeof finalMessage === 'string' && finalMessage.trim() !== '')
        report.message = truncate(finalMessage.trim(), MAX_MESSAGE_CHARACTERS);
    },
    /** Records that the turn continues after all. */
    markUnfinished() {
      report.isFinished = false;
    },
    markNewSession() {
      report.isAnew = true;
    },
    /** Returns the text that was added since the last call. With `isLast`, the text ends with a line break. */
    takeText(isLast: boolean): string {
      const text = pendingText + (isLast && isMidMessage ? '\n' : '');
      pendingText = '';
      if (isLast) isMidMessage = false;
      return text;
    },
    session: resumableSession,
    report: () => ({ ...report, usage: report.usage ?? callUsage?.sum, session: resumableSession() }),
  };
}

function addTokens(sum: AgentReport['usage'], { input, cached, output }: Usage): AgentReport['usage'] {
  return {
    inputTokens: (sum?.inputTokens ?? 0) + toCount(input),
    cachedTokens: (sum?.cachedTokens ?? 0) + toCount(cached),
    outputTokens: (sum?.outputTokens ?? 0) + toCount(output),
  };
}

/** The value if it is a plausible positive number, and 0 otherwise. */
export function toCount(value: unknown): number {
  return typeof value === 'number' && value > 0 && value < 1e15 ? value : 0;
}

/** Converts a value to text: a string as it is, a list of content blocks as their text, and anything else as JSON. */
function textOf(value: unknown): string {
  if (typeof value === 'string') return value;
  if (Array.isArray(value))
    return value.map((block) => textOf(fieldOf(block, ['text', 'content', 'type']) ?? block)).join('\n');
  return value === undefined || value === null ? '' : JSON.stringify(value).replace(/^\{\}$/, '');
}

function fieldOf(input: unknown, names: string[]): unknown {
  const fields = (typeof input === 'object' ? (input ?? {}) : {}) as Fields;
  return names.map((name) => fields[name]).find((value) => value !== undefined && value !== null);
}

/**
 * Removes escape sequences and escapes control characters, so that a model's output cannot control the reader's
 * terminal.
 */
function sanitize(text: string): string {
  return stripVTControlCharacters(text)
    .replaceAll('\r', '')
    .replace(/[^\n\t]+/g, printable);
}
