import {
  client,
  methods,
  PROTOCOL_VERSION,
  RequestError,
  type AgentCapabilities,
  type ClientContext,
  type NewSessionRequest,
  type PromptRequest,
  type RequestPermissionRequest,
  type RequestPermissionResponse,
  type SessionConfigOption,
  type Stream,
  type ToolKind,
} from '@agentclientprotocol/sdk';
import type { AcpTurn } from '../protocol.ts';
import type { Story } from './formats/transcript.ts';

type Turn = AcpTurn & { cwd: string };

interface Audience {
  story: Story;
  show: () => void;
  onPrompt: () => void;
  /** A request need not repeat what an update has said of its call. */
  kindOf: (toolCallId: string) => ToolKind | undefined;
}

const AUTH_REQUIRED = -32000;
const READS: ToolKind[] = ['read', 'search', 'think'];
const ALLOWED = { reads: READS, edits: [...READS, 'edit', 'delete', 'move'] };

/** One turn of the Agent Client Protocol. Slipway offers no files and no terminal, so the agent uses its own tools. */
export async function converse(stream: Stream, turn: Turn, { story, show, onPrompt, kindOf }: Audience): Promise<void> {
  const app = client({ name: 'slipway' }).onRequest(methods.client.session.requestPermission, ({ params }) => {
    const { toolCall } = params;
    const kind = toolCall.kind ?? kindOf(toolCall.toolCallId);
    const answer = permit({ ...params, toolCall: { ...toolCall, kind } }, turn, story);
    show();
    return answer;
  });
  try {
    await app.connectWith(stream, async (agent) => {
      const { agentCapabilities = {} } = await agent.request(methods.agent.initialize, {
        protocolVersion: PROTOCOL_VERSION,
      });
      const { sessionId, configOptions } = await openSession(agent, agentCapabilities, turn, story);
      story.session(sessionId);
      if (turn.model !== undefined) await chooseModel(agent, sessionId, configOptions ?? [], turn.model);
      onPrompt();
      const prompt: PromptRequest = { sessionId, prompt: [{ type: 'text', text: turn.prompt }] };
      const { stopReason } = await agent.request(methods.agent.session.prompt, prompt);
      if (stopReason === 'end_turn') story.finish();
      else story.fail(`It stopped early: ${stopReason}.`);
    });
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    const { code, message, data } = error;
    story.fail(data ? `${message} ${JSON.stringify(data)}` : message, code === AUTH_REQUIRED ? 401 : code);
  }
}

async function openSession(agent: ClientContext, can: AgentCapabilities, { cwd, session }: Turn, story: Story) {
  const place: NewSessionRequest = { cwd, mcpServers: [] };
  const { resume, load } = methods.agent.session;
  if (session !== undefined) {
    const earlier = { ...place, sessionId: session };
    const asked = can.sessionCapabilities?.resume
      ? agent.request(resume, earlier)
      : can.loadSession && agent.request(load, earlier);
    const opened = await Promise.resolve(asked || undefined).catch(() => undefined);
    if (opened !== undefined) return { ...opened, sessionId: session };
    story.startAnew();
  }
  return agent.request(methods.agent.session.new, place);
}

async function chooseModel(agent: ClientContext, sessionId: string, options: SessionConfigOption[], value: string) {
  const option = options.find(({ category, id }) => category === 'model' || id === 'model');
  if (!option) throw new Error('It offers no choice of model over ACP. Give the model in its own arguments.');
  await agent.request(methods.agent.session.setConfigOption, { sessionId, configId: option.id, value });
}

/** An answer holds for one call where it can, so that the agent saves no permission for later. */
function permit(
  { toolCall, options }: RequestPermissionRequest,
  { permissions }: Turn,
  story: Story,
): RequestPermissionResponse {
  const { toolCallId, kind, title, rawInput } = toolCall;
  const isAllowed = permissions === 'all' || ALLOWED[permissions].includes(kind ?? 'other');
  const kinds = isAllowed ? ['allow_once', 'allow_always'] : ['reject_once', 'reject_always'];
  const [option] = kinds.flatMap((wanted) => options.filter((it) => it.kind === wanted));
  story.call(toolCallId, kind ?? 'tool', Object.keys(rawInput ?? {}).length > 0 ? rawInput : title);
  if (!isAllowed || !option) story.deny(toolCallId);
  return { outcome: option ? { outcome: 'selected', optionId: option.optionId } : { outcome: 'cancelled' } };
}
