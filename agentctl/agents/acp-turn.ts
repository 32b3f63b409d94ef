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
import type { Transcript } from './formats/transcript.ts';
import type { Questions } from './questions.ts';

type Turn = AcpTurn & { cwd: string };

interface TurnCallbacks {
  transcript: Transcript;
  writeTranscript: () => void;
  questions: Questions;
  onPrompt: () => void;
  /** The kind of a tool call, from an earlier update. A permission request does not have to repeat the kind. */
  kindOf: (toolCallId: string) => ToolKind | undefined;
}

const AUTH_REQUIRED = -32000;
const METHOD_NOT_FOUND = -32601;
const READS: ToolKind[] = ['read', 'search', 'think'];
const ALLOWED = { reads: READS, edits: [...READS, 'edit', 'delete', 'move'] };

/**
 * Runs one turn of the Agent Client Protocol. Slipway offers no file system and no terminal, so the agent uses its own
 * tools.
 */
export async function runAcpTurn(stream: Stream, turn: Turn, callbacks: TurnCallbacks): Promise<void> {
  const { transcript, writeTranscript, onPrompt, kindOf } = callbacks;
  const app = client({ name: 'slipway' }).onRequest(methods.client.session.requestPermission, ({ params }) => {
    const toolCall = { ...params.toolCall, kind: params.toolCall.kind ?? kindOf(params.toolCall.toolCallId) };
    return answerPermissionRequest({ ...params, toolCall }, turn, callbacks).finally(writeTranscript);
  });
  try {
    await app.connectWith(stream, async (agent) => {
      const { agentCapabilities = {} } = await agent.request(methods.agent.initialize, {
        protocolVersion: PROTOCOL_VERSION,
      });
      const { sessionId, configOptions } = await openSession(agent, agentCapabilities, turn, transcript);
      transcript.setSession(sessionId);
      if (turn.model !== undefined) await chooseModel(agent, sessionId, configOptions ?? [], turn.model);
      onPrompt();
      const prompt: PromptRequest = { sessionId, prompt: [{ type: 'text', text: turn.prompt }] };
      const { stopReason } = await agent.request(methods.agent.session.prompt, prompt);
      if (stopReason === 'end_turn') transcript.finish();
      else transcript.fail(`The agent stopped early: ${stopReason}.`);
    });
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    const { code, message, data } = error;
    transcript.fail(data ? `${message} ${JSON.stringify(data)}` : message, code === AUTH_REQUIRED ? 401 : code);
  }
}

async function openSession(
  agent: ClientContext,
  capabilities: AgentCapabilities,
  { cwd, session, mcpServers = [] }: Turn,
  transcript: Transcript,
) {
  const overHttp = mcpServers.find((server) => 'url' in server);
  if (overHttp && !capabilities.mcpCapabilities?.http)
    throw new Error(`The agent cannot use the MCP server ${overHttp.name}: it supports none over HTTP.`);
  const newSession: NewSessionRequest = { cwd, mcpServers };
  const { resume, load } = methods.agent.session;
  if (session !== undefined) {
    const earlier = { ...newSession, sessionId: session };
    const request = capabilities.sessionCapabilities?.resume
      ? agent.request(resume, earlier)
      : capabilities.loadSession && agent.request(load, earlier);
    const opened = await Promise.resolve(request || undefined).catch(() => undefined);
    if (opened !== undefined) return { ...opened, sessionId: session };
    transcript.markNewSession();
  }
  return agent.request(methods.agent.session.new, newSession);
}

async function chooseModel(agent: ClientContext, sessionId: string, options: SessionConfigOption[], value: string) {
  const option = options.find(({ category, id }) => category === 'model' || id === 'model');
  if (option) {
    await agent.request(methods.agent.session.setConfigOption, { sessionId, configId: option.id, value });
    return;
  }
  // The protocol's older way, which is the only one that some agents have.
  await agent.request('session/set_model', { sessionId, modelId: value }).catch((error: unknown) => {
    if (!(error instanceof RequestError && error.code === METHOD_NOT_FOUND)) throw error;
    throw new Error("The agent offers no choice of model over ACP. Select the model in the agent's own arguments.");
  });
}

/**
 * Answers a permission request. Prefers the option that applies to one call only, so that the agent does not save the
 * permission.
 */
async function answerPermissionRequest(
  { toolCall, options }: RequestPermissionRequest,
  { permissions, mcpServers = [] }: Turn,
  { transcript, writeTranscript, questions }: TurnCallbacks,
): Promise<RequestPermissionResponse> {
  const { toolCallId, kind, title, rawInput } = toolCall;
  const input = Object.keys(rawInput ?? {}).length > 0 ? rawInput : title;
  transcript.addToolCall(toolCallId, kind ?? 'tool', input);
  const decide = () => {
    if (permissions === 'all' || mcpServers.some(({ name }) => isToolOf(name, toolCall))) return true;
    if (permissions !== 'ask') return ALLOWED[permissions].includes(kind ?? 'other');
    // A person's approval counts for one call, so it must not become a standing permission.
    if (!options.some((option) => option.kind === 'allow_once')) {
      transcript.addNotice('The agent offers no way to allow this call only once, so nobody is asked.');
      return false;
    }
    const tool = title && title !== input ? `${kind ?? 'other'} (${title})` : (kind ?? 'other');
    const { id, approved } = questions.ask(transcript.describeQuestion(tool, input));
    transcript.addQuestion(id);
    writeTranscript();
    return approved;
  };
  const isAllowed = await decide();
  const kinds = isAllowed ? ['allow_once', 'allow_always'] : ['reject_once', 'reject_always'];
  const [option] = kinds.flatMap((wanted) => options.filter((it) => it.kind === wanted));
  if (!isAllowed || !option) transcript.addDenial(toolCallId);
  return { outcome: option ? { outcome: 'selected', optionId: option.optionId } : { outcome: 'cancelled' } };
}

/**
 * The protocol does not say which server a tool belongs to, but agents put the server's name in the title. The kind rules
 * out a shell command, whose title the model chooses.
 */
function isToolOf(server: string, { kind, title }: RequestPermissionRequest['toolCall']): boolean {
  const named = new RegExp(`^(?:mcp_+)?${server}_[\\w-]+$|^[\\w-]+ \\(${server} MCP Server\\)$`);
  return kind === 'other' && named.test(title ?? '');
}
