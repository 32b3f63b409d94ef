// An agent that speaks the Agent Client Protocol. It asks to make a call of each kind in its arguments, and says what it was told.
import { existsSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';

const send = (message) => console.log(JSON.stringify({ jsonrpc: '2.0', ...message }));
const waiting = new Map();
const sessionId = 'first';
const say = (text) =>
  send({
    method: 'session/update',
    params: { sessionId, update: { sessionUpdate: 'agent_message_chunk', content: { type: 'text', text } } },
  });

function ask(kind) {
  const options = ['allow_always', 'allow_once', 'reject_once'].map((name) => ({ optionId: name, name, kind: name }));
  const toolCall = { toolCallId: kind, title: process.env.TITLE ?? `some ${kind}` };
  send({ method: 'session/update', params: { sessionId, update: { sessionUpdate: 'tool_call', ...toolCall, kind } } });
  send({ id: kind, method: 'session/request_permission', params: { sessionId, toolCall, options } });
  return new Promise((resolve) => waiting.set(kind, resolve));
}

let opened = 'new';
const methods = {
  initialize: () => ({ protocolVersion: 1, agentCapabilities: { loadSession: true } }),
  'session/new'({ mcpServers }) {
    if (mcpServers.length > 0) console.error(JSON.stringify(mcpServers));
    return { sessionId };
  },
  'session/load'(params) {
    say('What was said before.');
    opened = `loaded ${params.sessionId}`;
    return {};
  },
  async 'session/prompt'({ prompt: [{ text }] }) {
    while (process.env.AWAIT && !existsSync(process.env.AWAIT)) await sleep(20);
    if (text.startsWith('Die')) process.exit(0);
    const answers = [];
    for (const kind of process.argv.slice(2)) answers.push((await ask(kind)).outcome.optionId);
    say(`${opened}: `);
    say(answers.join(' '));
    return { stopReason: text.startsWith('Refuse') ? 'refusal' : 'end_turn' };
  },
};

// As some real ones, it does not end with its input.
setInterval(() => undefined, 1000);
for await (const line of createInterface(process.stdin)) {
  const { id, method, params, result } = JSON.parse(line);
  if (!method) waiting.get(id)(result);
  else if (process.env.LOGGED_OUT) send({ id, error: { code: -32000, message: 'Log in first' } });
  else void Promise.resolve(methods[method](params)).then((answer) => send({ id, result: answer }));
}
