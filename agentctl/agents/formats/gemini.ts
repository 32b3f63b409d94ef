import type { Transcript } from './transcript.ts';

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

export function gemini(event: Event, transcript: Transcript): void {
  const { type, status, error, stats = {} } = event;
  transcript.setSession(event.session_id);
  if (type === 'message' && event.role === 'assistant') transcript.addMessageChunk(event.content);
  if (type === 'tool_use') transcript.addToolCall(event.tool_id, event.tool_name, event.parameters);
  if (type === 'tool_result') {
    if (/policy|path_not_in_workspace|not_registered/.test(error?.type ?? '')) transcript.addDenial(event.tool_id);
    else transcript.addToolResult(event.output ?? error?.message, status === 'error');
  }
  if (type === 'error') transcript.addNotice(event.message);
  if (type !== 'result') return;
  transcript.addUsage({ input: stats.input_tokens, cached: stats.cached, output: stats.output_tokens });
  if (status === 'success') transcript.finish();
  else transcript.fail(error?.message);
}
