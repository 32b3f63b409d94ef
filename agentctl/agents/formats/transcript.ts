import { stripVTControlCharacters } from 'node:util';
import { mask } from '../../../contract/mask.ts';
import { printable } from '../../../contract/text.ts';
import type { AgentReport } from '../../protocol.ts';

export type Story = ReturnType<typeof createStory>;

export interface Spent {
  /** All of the input, also what came from a cache. */
  input?: unknown;
  cached?: unknown;
  output?: unknown;
  usd?: unknown;
}

const SHOWN_LINES = 12;
const LINE_CHARACTERS = 300;
const MESSAGE_CHARACTERS = 32_000;
const MOST_DENIED = 20;
const MOST_OPEN_CALLS = 200;

/** The fields of a tool's input that say what it is about, and those that hold an edit, as the agents name them. */
const SUBJECTS = ['command', 'cmd', 'file_path', 'filePath', 'path', 'pattern', 'url', 'query', 'description'];
const REMOVED = ['old_string', 'oldString', 'old_str', 'oldText'];
const ADDED = ['new_string', 'newString', 'new_str', 'newText', 'content', 'file_text', 'fileText'];

/** Tells a turn in the same words whichever the agent is, and keeps its report. An agent's values are taken as unknown. */
export function createStory(secrets: readonly string[]) {
  const report: Omit<AgentReport, 'complaint'> = { isFinished: false };
  const calls = new Map<unknown, { tool: string; input: string }>();
  let untold = '';
  let isMidMessage = false;
  let session: string | undefined;
  let hasSpoken = false;

  /** Masked before it is cut, so that no half of a secret shows. */
  const cut = (value: unknown, most: number) => {
    const text = mask(textOf(value), secrets);
    // Through bytes, since a slice would keep the whole event in memory.
    return text.length <= most ? text : `${Buffer.from(text.slice(0, most - 1)).toString()}…`;
  };
  const tell = (text: string) => {
    untold += `${isMidMessage ? '\n' : ''}${plain(text)}\n`;
    isMidMessage = false;
  };
  const excerpt = (mark: string, value: unknown) => {
    const text = mask(textOf(value), secrets).trimEnd();
    const lines = text === '' ? [] : text.split('\n', SHOWN_LINES + 1);
    for (const [index, line] of lines.entries())
      tell(`  ${mark} ${index < SHOWN_LINES ? cut(line, LINE_CHARACTERS) : '…'}`);
  };
  const describe = (tool: unknown, input: unknown) => ({
    tool: cut(tool, 100),
    input: cut(fieldOf(input, SUBJECTS) ?? input, LINE_CHARACTERS),
  });

  return {
    /** A piece of a message that comes as it is written. */
    sayMore(text: unknown) {
      if (typeof text !== 'string' || text === '') return;
      const before = isMidMessage ? (report.message ?? '') : '';
      if (before.length < MESSAGE_CHARACTERS) report.message = cut(before + text, MESSAGE_CHARACTERS);
      untold += plain(text);
      [isMidMessage, hasSpoken] = [true, true];
    },
    say(text: unknown) {
      if (typeof text !== 'string' || text.trim() === '') return;
      tell(text.trim());
      [report.message, hasSpoken] = [cut(text.trim(), MESSAGE_CHARACTERS), true];
    },
    call(id: unknown, tool: unknown, input: unknown) {
      if (id !== undefined && calls.has(id)) return;
      const call = describe(tool, input);
      if (calls.size >= MOST_OPEN_CALLS) calls.delete(calls.keys().next().value);
      if (typeof id === 'string' && id.length < 200) calls.set(id, call);
      tell(`> ${call.tool} ${call.input}`.trimEnd());
      excerpt('-', fieldOf(input, REMOVED));
      excerpt('+', fieldOf(input, ADDED));
      hasSpoken = true;
    },
    edit(removed: unknown, added: unknown) {
      excerpt('-', removed);
      excerpt('+', added);
    },
    answer(output: unknown, hasFailed = false) {
      excerpt(hasFailed ? '!' : '|', textOf(output) || (hasFailed ? 'failed' : ''));
    },
    deny(id: unknown, tool?: unknown, input?: unknown) {
      const call = calls.get(id) ?? describe(tool, input);
      if ((report.denied ??= []).length < MOST_DENIED) report.denied.push(call);
      tell(`! denied: ${call.tool} ${call.input}`.trimEnd());
    },
    /** Something that the program says, and not its model. */
    note(text: unknown) {
      if (textOf(text) !== '') tell(`! ${cut(text, 1000)}`);
    },
    /** A line that is no event. */
    pass(line: string) {
      tell(line);
    },
    session(id: unknown) {
      // It becomes an argument of the next run.
      if (typeof id === 'string' && /^\w[\w.:-]{0,199}$/.test(id)) session = id;
    },
    spend({ input, cached, output, usd }: Spent) {
      if (typeof usd === 'number') report.costUsd = (report.costUsd ?? 0) + count(usd);
      if (input === undefined && output === undefined) return;
      const sum = (report.usage ??= { inputTokens: 0, cachedTokens: 0, outputTokens: 0 });
      sum.inputTokens += count(input);
      sum.cachedTokens += count(cached);
      sum.outputTokens += count(output);
    },
    fail(message: unknown, status?: unknown) {
      report.error = { message: cut(message, 1000).trim() || 'It gave no reason.', status: count(status) };
      tell(`! error: ${report.error.message}`);
    },
    /** The stream has told of the turn's end. An error that it reported still stands. */
    finish(lastWords?: unknown) {
      report.isFinished = true;
      if (typeof lastWords === 'string' && lastWords.trim() !== '')
        report.message = cut(lastWords.trim(), MESSAGE_CHARACTERS);
    },
    /** More of the turn is to come. */
    goOn() {
      report.isFinished = false;
    },
    startAnew() {
      report.isAnew = true;
    },
    /** What has been told since the last call. With `isLast`, it ends with a line break. */
    take(isLast: boolean): string {
      const text = untold + (isLast && isMidMessage ? '\n' : '');
      untold = '';
      if (isLast) isMidMessage = false;
      return text;
    },
    /** An agent that never got an answer may have saved no conversation to go on with. */
    report: () => ({ ...report, session: hasSpoken ? session : undefined }),
  };
}

export function count(value: unknown): number {
  return typeof value === 'number' && value > 0 && value < 1e15 ? value : 0;
}

/** A string, the text of a list of blocks, or else JSON. */
function textOf(value: unknown): string {
  if (typeof value === 'string') return value;
  if (Array.isArray(value))
    return value.map((block) => textOf(fieldOf(block, ['text', 'content', 'type']) ?? block)).join('\n');
  return value === undefined || value === null ? '' : JSON.stringify(value).replace(/^\{\}$/, '');
}

function fieldOf(input: unknown, names: string[]): unknown {
  const fields = (typeof input === 'object' ? (input ?? {}) : {}) as Record<string, unknown>;
  return names.map((name) => fields[name]).find((value) => value !== undefined && value !== null);
}

/** A model's words must not steer the reader's terminal. */
function plain(text: string): string {
  return stripVTControlCharacters(text)
    .replaceAll('\r', '')
    .replace(/[^\n\t]+/g, printable);
}
