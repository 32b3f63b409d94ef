import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { claude } from '../../agentctl/agents/formats/claude.ts';
import { codex } from '../../agentctl/agents/formats/codex.ts';
import { copilot } from '../../agentctl/agents/formats/copilot.ts';
import { cursor } from '../../agentctl/agents/formats/cursor.ts';
import { gemini } from '../../agentctl/agents/formats/gemini.ts';
import { opencode } from '../../agentctl/agents/formats/opencode.ts';
import { MAX_EVENT_CHARACTERS } from '../../agentctl/agents/lines.ts';
import { createEventLogger, type EventHandlers } from '../../agentctl/agents/event-logger.ts';
import type { Log } from '../../agentctl/log.ts';
import { agentResultSchema } from '../../contract/result.ts';

const linesOf = (events: unknown[]) => events.map((event) => `${JSON.stringify(event)}\n`);

function read(event: EventHandlers['event'], pieces: string[], secrets: string[] = []) {
  const views = { raw: '', readable: '' };
  const log = { channel: (_, view = 'raw') => ({ write: (text) => void (views[view] += text), flush() {} }) } as Log;
  const { channels, transcript } = createEventLogger(log, secrets, { event });
  pieces.forEach(channels.stdout.write);
  channels.stdout.flush();
  return { ...views, report: transcript.report() };
}

test("Cursor's documented events become messages, calls, edits and denials", () => {
  const call = (subtype: string, id: string, tool_call: object) => ({
    type: 'tool_call',
    subtype,
    call_id: id,
    tool_call,
  });
  const { readable, report } = read(
    cursor,
    linesOf([
      { type: 'system', subtype: 'init', session_id: 'chat-1' },
      { type: 'assistant', message: { content: [{ type: 'text', text: 'Looking.' }] } },
      call('started', 'a', { writeToolCall: { args: { path: 'a.txt', fileText: 'one\ntwo' } } }),
      call('completed', 'a', { writeToolCall: { result: { success: {} } } }),
      call('completed', 'b', { shellToolCall: { args: { command: 'rm x' }, result: { rejected: {} } } }),
      { type: 'result', subtype: 'success', result: 'Done.' },
    ]),
  );
  expect(readable).toBe('Looking.\n> write a.txt\n  + one\n  + two\n> shell rm x\n! denied: shell rm x\n');
  expect(report).toEqual({
    isFinished: true,
    message: 'Done.',
    session: 'chat-1',
    denied: [{ tool: 'shell', input: 'rm x' }],
  });
});

test("a model's words cannot steer the terminal, and no half of a secret shows where a text is cut", () => {
  const secret = 'secret-0123456789';
  const item = {
    id: 'a',
    type: 'command_execution',
    command: `${'x'.repeat(290)}${secret}`,
    aggregated_output: '\x1b[2J clear\b',
  };
  const { readable } = read(codex, linesOf([{ type: 'item.completed', item }]), [secret]);
  expect(readable).toMatch(/x\*\*\*\n {2}\| {2}clear\\u0008\n$/);
});

test('an event that is too long stays in the raw log, and the next one is read', () => {
  const pieces = ['{"text":"', 'x'.repeat(MAX_EVENT_CHARACTERS), '"}\n', '{"type":"turn.completed"}'];
  expect(read(codex, pieces)).toMatchObject({
    raw: pieces.join(''),
    readable: expect.stringContaining('only in the raw log'),
    report: { isFinished: true },
  });
});

test('whatever a stream holds, and however it is split, it is kept whole and gives one valid report', () => {
  const types =
    'result assistant message tool_call tool_use error text step_finish item.completed turn.completed session.error';
  const fields = 'message content item part state data usage stats tokens tool_call error result text session_id cost';
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.jsonValue({ maxDepth: 1 }),
      fc.array(tie('value'), { maxLength: 2 }),
      tie('fields'),
    ),
    fields: fc.dictionary(fc.constantFrom(...fields.split(' ')), tie('value'), { maxKeys: 4 }),
  }));
  const event = fc
    .tuple(fc.constantFrom(...types.split(' ')), value)
    .map(([type, rest]) => ({ ...Object(rest), type }));
  const stream = fc
    .array(
      fc.oneof(
        event.map((it) => JSON.stringify(it)),
        fc.string(),
      ),
    )
    .map((lines) => lines.join('\n'));
  const format = fc.constantFrom<EventHandlers['event']>(claude, codex, copilot, cursor, gemini, opencode);
  const property = fc.property(format, stream, fc.nat(200), (listener, text, at) => {
    const split = read(listener, [text.slice(0, at), text.slice(at)]);
    expect(split).toEqual({ ...read(listener, [text]), raw: text });
    expect(agentResultSchema.safeParse(split.report).error).toBeUndefined();
  });
  fc.assert(property, { seed: 6, numRuns: 500 });
});

test("OpenCode's turn is not over after a step that called tools, or once another has begun", () => {
  const step = (reason: string) => ({ type: 'step_finish', part: { reason } });
  const streams = [[step('stop')], [step('tool-calls')], [step('stop'), { type: 'step_start' }]];
  expect(streams.map((events) => read(opencode, linesOf(events)).report.isFinished)).toEqual([true, false, false]);
});
