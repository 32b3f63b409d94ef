import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';

export const LAST_WORDS = 'All done.';

/** What the model does next. With neither, it says its last words. */
interface Move {
  id: string;
  run?: string;
  write?: string;
  /** The name of a tool to call with no input. A prompt gives it as Claude Code does: `mcp__SERVER__TOOL`. */
  tool?: string;
}

type Event = [name: string | undefined, data: unknown];

/**
 * A stand-in for the APIs of Anthropic, OpenAI and Gemini. It plays the script in the latest prompt, a move for each
 * call: `run«COMMAND»`, `write«PATH»` and `tool«NAME»`. A prompt with `status«401»` gets that error instead.
 */
export async function startModel() {
  /** The body and the path of each call, and the key that came with it. */
  const calls: { body: string; key: string; path: string }[] = [];
  const server = createServer(async (request, response) => {
    const [body, path] = [await text(request), request.url ?? ''];
    const { authorization, 'x-api-key': anthropic, 'x-goog-api-key': google } = request.headers;
    const [, dialect] = DIALECTS.find(([pattern]) => pattern.test(path)) ?? [];
    if (!dialect) return void response.writeHead(404).end('{}');
    calls.push({ body, path, key: String(anthropic ?? google ?? authorization).replace('Bearer ', '') });

    const status = Number(/status«(\d+)»/.exec(body)?.[1] ?? 200);
    if (status !== 200) {
      const [type, message] =
        status === 429 ? ['rate_limit_error', 'Rate limit reached'] : ['authentication_error', 'Invalid API key'];
      const headers = { 'content-type': 'application/json', 'x-should-retry': 'false', 'retry-after': '0' };
      return void response
        .writeHead(status, headers)
        .end(JSON.stringify({ type: 'error', error: { type, message, code: status } }));
    }
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    for (const [name, data] of dialect(nextMove(body))) {
      response.write(
        `${name ? `event: ${name}\n` : ''}data: ${typeof data === 'string' ? data : JSON.stringify(data)}\n\n`,
      );
    }
    response.end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    calls,
    close: () => server.close().closeAllConnections(),
  };
}

function nextMove(body: string): Move {
  // An agent also asks for titles and the like, and offers no tools then.
  const hasTools = /"tools":\[\{/.test(body);
  const moves = [...body.matchAll(/(run|write|tool)«(.*?)»/g)].map(([, kind = '', value]) => ({
    [kind]: JSON.parse(`"${value}"`),
  }));
  const distinct = [...new Map(moves.map((move) => [JSON.stringify(move), move])).values()];
  // A move that has been made is in the conversation, by its id.
  const at = distinct.findIndex((_, index) => !body.includes(`move_${index}`));
  const move: Move = { id: `move_${at}`, ...(hasTools && distinct[at]) };
  return move.tool === undefined ? move : { ...move, tool: findTool(body, move.tool) };
}

/** The name under which the agent offers a tool. Claude Code and Codex offer none until the model has searched for it. */
function findTool(body: string, name: string): string {
  const offered = JSON.parse(body).tools.flatMap((it) => it.functionDeclarations ?? it.function ?? it);
  return offered.find((it) => it.name?.endsWith(name.split('__').at(-1)))?.name ?? name;
}

const named = (events: { type: string }[]): Event[] => events.map((event) => [event.type, event]);

function anthropic({ id, run, write, tool }: Move): Event[] {
  const call = run
    ? { name: 'Bash', input: { command: run } }
    : tool
      ? { name: tool, input: {} }
      : write && { name: 'Write', input: { file_path: write, content: 'written\n' } };
  const usage = { input_tokens: 100, output_tokens: 7 };
  return named([
    {
      type: 'message_start',
      message: { id: `msg_${id}`, type: 'message', role: 'assistant', model: 'stand-in', content: [], usage },
    },
    {
      type: 'content_block_start',
      index: 0,
      content_block: call ? { type: 'tool_use', id, name: call.name, input: {} } : { type: 'text', text: '' },
    },
    {
      type: 'content_block_delta',
      index: 0,
      delta: call
        ? { type: 'input_json_delta', partial_json: JSON.stringify(call.input) }
        : { type: 'text_delta', text: LAST_WORDS },
    },
    { type: 'content_block_stop', index: 0 },
    { type: 'message_delta', delta: { stop_reason: call ? 'tool_use' : 'end_turn' }, usage },
    { type: 'message_stop' },
  ] as never);
}

function responses({ id, run, write, tool }: Move): Event[] {
  const [, namespace, name] = /^(.*)__(.*)$/.exec(tool ?? '') ?? [];
  const patch = write && `apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: ${write}\n+written\n*** End Patch\nEOF`;
  const cmd = run ?? patch;
  const item = cmd
    ? { type: 'function_call', call_id: id, name: 'exec_command', arguments: JSON.stringify({ cmd }) }
    : tool
      ? { type: 'function_call', call_id: id, name, namespace, arguments: '{}' }
      : { type: 'message', role: 'assistant', id: 'last', content: [{ type: 'output_text', text: LAST_WORDS }] };
  const usage = { input_tokens: 100, output_tokens: 7, total_tokens: 107 };
  return named([
    { type: 'response.created', response: { id: 'response' } },
    { type: 'response.output_item.done', item },
    { type: 'response.completed', response: { id: 'response', usage } },
  ] as never);
}

function chat({ id, run, tool }: Move): Event[] {
  const isCall = (run ?? tool) !== undefined;
  const call = {
    index: 0,
    id,
    type: 'function',
    function: tool
      ? { name: tool, arguments: '{}' }
      : { name: 'bash', arguments: JSON.stringify({ command: run, description: 'Run it' }) },
  };
  const chunk = (choice: object, more = {}): Event => [
    undefined,
    { id: 'chat', object: 'chat.completion.chunk', model: 'stand-in', choices: [{ index: 0, ...choice }], ...more },
  ];
  return [
    chunk({ delta: { role: 'assistant', ...(isCall ? { tool_calls: [call] } : { content: LAST_WORDS }) } }),
    chunk(
      { delta: {}, finish_reason: isCall ? 'tool_calls' : 'stop' },
      { usage: { prompt_tokens: 100, completion_tokens: 7, total_tokens: 107 } },
    ),
    [undefined, '[DONE]'],
  ];
}

function gemini({ id, run, tool }: Move): Event[] {
  const part = run
    ? { functionCall: { id, name: 'run_shell_command', args: { command: run, description: id } } }
    : tool
      ? { functionCall: { id, name: tool, args: {} } }
      : { text: LAST_WORDS };
  const usageMetadata = { promptTokenCount: 100, candidatesTokenCount: 7, totalTokenCount: 107 };
  return [
    [undefined, { candidates: [{ content: { role: 'model', parts: [part] }, finishReason: 'STOP' }], usageMetadata }],
  ];
}

const DIALECTS: [RegExp, (move: Move) => Event[]][] = [
  [/\/messages(?:\?|$)/, anthropic],
  [/\/responses$/, responses],
  [/\/chat\/completions$/, chat],
  [/:streamGenerateContent/, gemini],
];
