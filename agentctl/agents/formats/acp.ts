import type { SessionUpdate, ToolCallContent } from '@agentclientprotocol/sdk';
import type { Story } from './transcript.ts';

export function acpUpdate(update: SessionUpdate, story: Story): void {
  if (update.sessionUpdate === 'agent_message_chunk' && update.content.type === 'text')
    story.sayMore(update.content.text);
  if (update.sessionUpdate !== 'tool_call' && update.sessionUpdate !== 'tool_call_update') return;
  const { toolCallId, kind, title, rawInput, status, content } = update;
  // A call is often announced before its input is known.
  const hasInput = Object.keys(rawInput ?? {}).some((field) => field !== 'cwd');
  const isOver = status === 'completed' || status === 'failed';
  if (hasInput || (title && status !== 'pending')) story.call(toolCallId, kind ?? 'tool', hasInput ? rawInput : title);
  if (isOver) for (const part of content ?? []) tellPart(part, status === 'failed', story);
}

function tellPart(part: ToolCallContent, hasFailed: boolean, story: Story): void {
  if (part.type === 'diff') story.edit(part.oldText, part.newText);
  if (part.type === 'content') story.answer([part.content], hasFailed);
}
