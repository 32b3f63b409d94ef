import type { Story } from './transcript.ts';
import { claude } from './claude.ts';

interface ToolCall {
  name?: string;
  args?: unknown;
  arguments?: unknown;
  result?: { success?: { stdout?: string }; rejected?: unknown };
}

interface Event {
  type?: string;
  subtype?: string;
  call_id?: string;
  /** Has one entry, such as `readToolCall`. */
  tool_call?: Record<string, ToolCall>;
}

/** Its messages and its result are in Claude Code's shape. */
export function cursor(event: Event, story: Story): void {
  const { type, subtype, call_id: id, tool_call: calls = {} } = event;
  if (type !== 'tool_call') claude({ ...event, usage: undefined }, story);
  for (const [kind, call] of Object.entries(calls).slice(0, 1)) {
    story.call(id, call.name ?? kind.replace(/ToolCall$/, ''), call.args ?? call.arguments);
    if (subtype !== 'completed') return;
    const { result } = call;
    if (result?.rejected) story.deny(id);
    else story.answer(result?.success ? result.success.stdout : result, result !== undefined && !result.success);
  }
}
