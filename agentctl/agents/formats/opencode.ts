import { count, type Story } from './transcript.ts';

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

export function opencode({ type, sessionID, part = {}, error }: Event, story: Story): void {
  const { state = {}, tokens = {} } = part;
  story.session(sessionID);
  if (type === 'step_start') story.goOn();
  if (type === 'text') story.say(part.text);
  if (type === 'tool_use') {
    story.call(part.callID, part.tool, state.input);
    if (/rejected permission|rule which prevents/.test(state.error ?? '')) story.deny(part.callID);
    else story.answer(state.output ?? state.error, state.status === 'error');
  }
  if (type === 'error') story.fail(error?.data?.message ?? error?.name, error?.data?.statusCode);
  if (type !== 'step_finish') return;
  const cached = count(tokens.cache?.read);
  const input = count(tokens.input) + count(tokens.cache?.write) + cached;
  story.spend({ input, cached, output: count(tokens.output) + count(tokens.reasoning), usd: part.cost });
  // Its stream has no event for the end of a turn. A denied call can be the last.
  if (part.reason !== 'tool-calls' || story.report().denied) story.finish();
}
