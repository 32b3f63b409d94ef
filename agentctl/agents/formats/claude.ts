import { toCount, type Transcript, type Usage } from './transcript.ts';

interface Block {
  type?: string;
  id?: string;
  text?: string;
  name?: string;
  input?: unknown;
  content?: unknown;
  is_error?: boolean;
}

export interface ClaudeEvent {
  type?: string;
  subtype?: string;
  session_id?: string;
  /** Set in a subagent's events. */
  parent_tool_use_id?: string | null;
  claude_code_version?: string;
  message?: { id?: string; content?: Block[]; usage?: Record<string, unknown> };
  error?: string;
  error_status?: number;
  result?: string;
  errors?: string[];
  is_error?: boolean;
  api_error_status?: number;
  total_cost_usd?: number;
  usage?: Record<string, unknown>;
  permission_denials?: { tool_use_id?: string; tool_name?: string; tool_input?: unknown }[];
}

export function claude(event: ClaudeEvent, transcript: Transcript): void {
  const { type, subtype, message, usage } = event;
  transcript.setSession(event.session_id);
  if (event.claude_code_version !== undefined) transcript.expectReportOnInterrupt();
  if (type === 'assistant' && message?.usage) transcript.addCallUsage(message.id, tokensOf(message.usage));
  if (subtype === 'api_retry') transcript.addNotice(`The agent retries after ${String(event.error)}.`);
  // Skip the message for a failed model request, because the result event reports the same error.
  const blocks = event.error === undefined && Array.isArray(message?.content) ? message.content : [];
  for (const block of blocks) {
    if (block.type === 'text' && type === 'assistant' && !event.parent_tool_use_id) transcript.addMessage(block.text);
    if (block.type === 'tool_use') transcript.addToolCall(block.id, block.name, block.input);
    if (block.type === 'tool_result') transcript.addToolResult(block.content, block.is_error);
  }
  if (type !== 'result') return;
  for (const denial of event.permission_denials ?? [])
    transcript.addDenial(denial.tool_use_id, denial.tool_name, denial.tool_input);
  transcript.addUsage({ ...(usage && tokensOf(usage)), usd: event.total_cost_usd });
  if (event.is_error || subtype?.startsWith('error'))
    transcript.fail(event.result ?? event.errors ?? subtype, event.api_error_status);
  else transcript.finish(event.result);
}

function tokensOf(usage: Record<string, unknown>): Usage {
  const cached = toCount(usage.cache_read_input_tokens);
  const input = toCount(usage.input_tokens) + toCount(usage.cache_creation_input_tokens) + cached;
  return { input, cached, output: usage.output_tokens };
}
