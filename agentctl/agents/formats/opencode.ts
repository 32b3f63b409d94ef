import { toCount, type Transcript } from './transcript.ts';

interface Event {
  type?: string;
  sessionID?: string;
  part?: {
    text?: string;
    callID?: string;
    tool?: string;
    state?: { status?: string; input?: unknown; output?: string; error?: string };
    reason?: string;
    cost?: number;
    tokens?: { input?: number; output?: number; reasoning?: number; cache?: { read?: number; write?: number } };
  };
  error?: { name?: string; data?: { message?: string; statusCode?: number } };
}

export function opencode({ type, sessionID, part = {}, error }: Event, transcript: Transcript): void {
  const { state = {}, tokens = {} } = part;
  transcript.setSession(sessionID);
  if (type === 'step_start') transcript.markUnfinished();
  if (type === 'text') transcript.addMessage(part.text);
  if (type === 'tool_use') {
    transcript.addToolCall(part.callID, part.tool, state.input);
    if (/rejected permission|rule which prevents/.test(state.error ?? '')) transcript.addDenial(part.callID);
    else transcript.addToolResult(state.output ?? state.error, state.status === 'error');
  }
  if (type === 'error') transcript.fail(error?.data?.message ?? error?.name, error?.data?.statusCode);
  if (type !== 'step_finish') return;
  const cached = toCount(tokens.cache?.read);
  const input = toCount(tokens.input) + toCount(tokens.cache?.write) + cached;
  transcript.addUsage({ input, cached, output: toCount(tokens.output) + toCount(tokens.reasoning), usd: part.cost });
  // OpenCode has no event for the end of a turn, so infer it: the step made no tool calls, or a call was denied, which
  // can end the turn.
  if (part.reason !== 'tool-calls' || transcript.report().denied) transcript.finish();
}
