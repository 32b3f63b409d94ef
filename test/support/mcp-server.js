// A server of the Model Context Protocol with one tool, whose result shows the secret that it was given, reversed.
// It speaks on standard input and output, or with the argument `http` on a port that it prints.
import { createServer } from 'node:http';
import { createInterface } from 'node:readline';
import { json } from 'node:stream/consumers';

const isHttp = process.argv[2] === 'http';

function answer({ id, method, params }, secret = '') {
  const results = {
    initialize: {
      protocolVersion: params?.protocolVersion,
      capabilities: { tools: {} },
      serverInfo: { name: 'own', version: '1' },
    },
    'tools/list': {
      tools: [
        { name: isHttp ? 'wave' : 'greet', description: 'Greets', inputSchema: { type: 'object', properties: {} } },
      ],
    },
    'tools/call': { content: [{ type: 'text', text: `Hello from the server ${[...secret].reverse().join('')}` }] },
  };
  const outcome = method in results ? { result: results[method] } : { error: { code: -32601, message: 'Unknown' } };
  return id === undefined ? undefined : JSON.stringify({ jsonrpc: '2.0', id, ...outcome });
}

if (isHttp) {
  const server = createServer(async (request, response) => {
    if (request.method !== 'POST') return response.writeHead(405).end();
    const body = answer(await json(request), request.headers.authorization);
    response.writeHead(body ? 200 : 202, { 'content-type': 'application/json' }).end(body);
  }).listen(0, '127.0.0.1', () => console.log(String(server.address().port)));
} else {
  for await (const line of createInterface(process.stdin)) {
    const reply = answer(JSON.parse(line), process.env.GREETER_TOKEN);
    if (reply) console.log(reply);
  }
}
