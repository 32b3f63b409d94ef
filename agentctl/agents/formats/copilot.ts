import type { Transcript } from './transcript.ts';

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

export function copilot({ type, sessionId, exitCode, data = {} }: Event, transcript: Transcript): void {
  transcript.setSession(sessionId);
  if (type === 'assistant.message') transcript.addMessage(data.content);
  if (type === 'tool.execution_start') transcript.addToolCall(data.toolCallId, data.toolName, data.arguments);
  if (type === 'tool.execution_complete') {
    if (data.error?.code === 'denied') transcript.addDenial(data.toolCallId);
    else transcript.addToolResult(data.result?.content ?? data.error?.message, data.success === false);
  }
  if (type === 'session.error') transcript.fail(data.message, data.statusCode);
  if (type === 'result' && exitCode === 0) transcript.finish();
}
