import type { Story } from './transcript.ts';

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

export function codex({ type, thread_id, item, message, error, usage = {} }: Event, story: Story): void {
  story.session(thread_id);
  if (item) tellItem(item, type === 'item.completed', story);
  // It tells so of each attempt that it makes again. Only the turn's end is final.
  if (type === 'error') story.note(message);
  if (type === 'turn.failed') story.fail(error?.message);
  if (type !== 'turn.completed') return;
  story.spend({ input: usage.input_tokens, cached: usage.cached_input_tokens, output: usage.output_tokens });
  story.finish();
}

function tellItem(item: Item, isOver: boolean, story: Story): void {
  const { id, type, status } = item;
  if (type === 'command_execution') story.call(id, 'Run', item.command);
  if (type === 'mcp_tool_call') story.call(id, `${String(item.server)}.${String(item.tool)}`, item.arguments);
  if (type === 'file_change')
    story.call(id, 'Edit', item.changes?.map(({ kind, path }) => [kind, path].join(' ')).join(', '));
  if (!isOver) return;
  if (type === 'web_search') story.call(id, 'Search', item.query);
  if (type === 'agent_message') story.say(item.text);
  if (type === 'error') story.note(item.message);
  if (status === 'declined') story.deny(id);
  else story.answer(item.aggregated_output, status === 'failed');
}
