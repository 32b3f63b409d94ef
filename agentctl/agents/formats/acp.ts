import type { SessionUpdate, ToolCallContent } from '@agentclientprotocol/sdk';
import type { Transcript } from './transcript.ts';

export function addAcpUpdate(update: SessionUpdate, transcript: Transcript): void {
  if (update.sessionUpdate === 'agent_message_chunk' && update.content.type === 'text')
    transcript.addMessageChunk(update.content.text);
  if (update.sessionUpdate !== 'tool_call' && update.sessionUpdate !== 'tool_call_update') return;
  const { toolCallId, kind, title, rawInput, status, content } = update;
  // A tool call is often announced before its input is known.
  const hasInput = Object.keys(rawInput ?? {}).some((field) => field !== 'cwd');
  const hasEnded = status === 'completed' || status === 'failed';
  if (hasInput || (title && status !== 'pending'))
    transcript.addToolCall(
      toolCallId,
      (hasInput && kind === 'other' ? title : kind) ?? 'tool',
      hasInput ? rawInput : title,
    );
  if (hasEnded) for (const part of content ?? []) addToolContent(part, status === 'failed', transcript);
}

function addToolContent(part: ToolCallContent, hasFailed: boolean, transcript: Transcript): void {
  if (part.type === 'diff') transcript.addEdit(part.oldText, part.newText);
  if (part.type === 'content') transcript.addToolResult([part.content], hasFailed);
}
