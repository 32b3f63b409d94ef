import type { Story } from './transcript.ts';

interface Event {
  type?: string;
  sessionId?: string;
  exitCode?: number;
  data?: {
    content?: string;
    toolCallId?: string;
    toolName?: string;
    arguments?: unknown;
    success?: boolean;
    result?: { content?: string };
    error?: { code?: string; message?: string };
    message?: string;
    statusCode?: number;
  };
}

export function copilot({ type, sessionId, exitCode, data = {} }: Event, story: Story): void {
  story.session(sessionId);
  if (type === 'assistant.message') story.say(data.content);
  if (type === 'tool.execution_start') story.call(data.toolCallId, data.toolName, data.arguments);
  if (type === 'tool.execution_complete') {
    if (data.error?.code === 'denied') story.deny(data.toolCallId);
    else story.answer(data.result?.content ?? data.error?.message, data.success === false);
  }
  if (type === 'session.error') story.fail(data.message, data.statusCode);
  if (type === 'result' && exitCode === 0) story.finish();
}
