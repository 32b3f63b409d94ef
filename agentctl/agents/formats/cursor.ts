import type { Transcript } from './transcript.ts';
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

/** Cursor's message and result events have the same format as Claude Code's. */
export function cursor(event: Event, transcript: Transcript): void {
  const { type, subtype, call_id: id, tool_call: calls = {} } = event;
  if (type !== 'tool_call') claude({ ...event, usage: undefined }, transcript);
  for (const [kind, call] of Object.entries(calls).slice(0, 1)) {
    transcript.addToolCall(id, call.name ?? kind.replace(/ToolCall$/, ''), call.args ?? call.arguments);
    if (subtype !== 'completed') return;
    const { result } = call;
    if (result?.rejected) transcript.addDenial(id);
    else
      transcript.addToolResult(
        result?.success ? result.success.stdout : result,
        result !== undefined && !result.success,
      );
  }
}
