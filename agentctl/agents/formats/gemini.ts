import type { Story } from './transcript.ts';

interface Event {
  type?: string;
  session_id?: string;
  role?: string;
  content?: string;
  message?: string;
  tool_id?: string;
  tool_name?: string;
  parameters?: unknown;
  status?: string;
  output?: string;
  error?: { type?: string; message?: string };
  stats?: Record<string, unknown>;
}

export function gemini(event: Event, story: Story): void {
  const { type, status, error, stats = {} } = event;
  story.session(event.session_id);
  if (type === 'message' && event.role === 'assistant') story.sayMore(event.content);
  if (type === 'tool_use') story.call(event.tool_id, event.tool_name, event.parameters);
  if (type === 'tool_result') {
    if (/policy|path_not_in_workspace|not_registered/.test(error?.type ?? '')) story.deny(event.tool_id);
    else story.answer(event.output ?? error?.message, status === 'error');
  }
  if (type === 'error') story.note(event.message);
  if (type !== 'result') return;
  story.spend({ input: stats.input_tokens, cached: stats.cached, output: stats.output_tokens });
  if (status === 'success') story.finish();
  else story.fail(error?.message);
}
