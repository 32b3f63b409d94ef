import type { Transcript } from './transcript.ts';

interface Item {
  id?: string;
  type?: string;
  status?: string;
  text?: string;
  message?: string;
  command?: string;
  aggregated_output?: string;
  changes?: { path?: string; kind?: string }[];
  server?: string;
  tool?: string;
  arguments?: unknown;
  query?: string;
}

interface Event {
  type?: string;
  thread_id?: string;
  item?: Item;
  message?: string;
  error?: { message?: string };
  usage?: Record<string, unknown>;
}

export function codex({ type, thread_id, item, message, error, usage = {} }: Event, transcript: Transcript): void {
  transcript.setSession(thread_id);
  if (item) addItem(item, type === 'item.completed', transcript);
  // Codex sends an `error` event for each attempt that it retries. Only `turn.failed` is final.
  if (type === 'error') transcript.addNotice(message);
  if (type === 'turn.failed') transcript.fail(error?.message);
  if (type !== 'turn.completed') return;
  transcript.addUsage({ input: usage.input_tokens, cached: usage.cached_input_tokens, output: usage.output_tokens });
  transcript.finish();
}

function addItem(item: Item, isCompleted: boolean, transcript: Transcript): void {
  const { id, type, status } = item;
  if (type === 'command_execution') transcript.addToolCall(id, 'Run', item.command);
  if (type === 'mcp_tool_call')
    transcript.addToolCall(id, `${String(item.server)}.${String(item.tool)}`, item.arguments);
  if (type === 'file_change')
    transcript.addToolCall(id, 'Edit', item.changes?.map(({ kind, path }) => [kind, path].join(' ')).join(', '));
  if (!isCompleted) return;
  if (type === 'web_search') transcript.addToolCall(id, 'Search', item.query);
  if (type === 'agent_message') transcript.addMessage(item.text);
  if (type === 'error') transcript.addNotice(item.message);
  if (status === 'declined') transcript.addDenial(id);
  else transcript.addToolResult(item.aggregated_output, status === 'failed');
}
