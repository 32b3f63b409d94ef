import { spawn, type ChildProcess } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync } from 'node:fs';
import { createServer, type IncomingMessage, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { execa } from 'execa';
import { WebSocketServer, type WebSocket } from 'ws';

export type Sprites = Awaited<ReturnType<typeof startSprites>>;

interface Sprite {
  status: 'running' | 'cold';
  sessions: number;
  tasks: Map<string, number>;
  activeAt: number;
  /** Its `docker` commands run one at a time. */
  busy: Promise<unknown>;
  inside: Server;
}

type Answer = [status: number, body?: unknown, headers?: object];

const IDLE_MS = 2000;
const PAGE = 2;

/**
 * A stand-in for Fly's Sprites, after their SDKs' source. Each sprite is a real container, made with these flags. One with
 * no session and no task goes cold, and so loses its processes.
 */
export async function startSprites(...flags: string[]) {
  const token = `sprites-${randomUUID()}`;
  const all = new Map<string, Sprite>();
  const state = { urls: [] as string[], refusals: 0, pauses: 0 };
  const commands = new Set<ChildProcess>();
  const queueDocker = (sprite: Sprite, ...args: string[]) =>
    (sprite.busy = sprite.busy.then(() => execa('docker', args, { reject: false })));

  async function create(name: string): Promise<Answer> {
    if (!/^[a-z\d](?:[a-z\d-]{0,61}[a-z\d])?$/.test(name) || all.has(name))
      return [400, { error: 'invalid or taken name' }];
    const [folder, tasks] = [mkdtempSync(`${process.env.TEST_ENGINES}/sprite-`), new Map<string, number>()];
    const inside = createServer(async (request, response) => {
      const [, task] = /^\/v1\/tasks\/([\w-]+)$/.exec(request.url ?? '') ?? [];
      const { expire = '' } = request.method === 'PUT' ? ((await json(request)) as { expire?: string }) : {};
      if (task) tasks.set(task, Date.now() + Math.min(Number(/^(\d+)m$/.exec(expire)?.[1] ?? 0), 60) * 60_000);
      response.end();
    }).listen(`${folder}/api.sock`);
    const sprite: Sprite = {
      status: 'cold',
      sessions: 0,
      tasks,
      activeAt: Date.now(),
      busy: Promise.resolve(),
      inside,
    };
    all.set(name, sprite);
    await queueDocker(
      sprite,
      'create',
      `--name=${name}`,
      '-i',
      '--init',
      '--network=host',
      `-v${folder}:/.sprite`,
      ...flags,
      'full',
      'sh',
    );
    return [201, { name }];
  }

  async function remove(name: string): Promise<void> {
    const sprite = all.get(name);
    all.delete(name);
    sprite?.inside.close();
    if (sprite) await queueDocker(sprite, 'rm', '--force', name);
  }

  function refusal({ url = '', headers }: IncomingMessage): Answer | undefined {
    state.urls.push(url);
    if (headers.authorization !== `Bearer ${token}`) return [401, 'Unauthorized'];
    if (state.refusals === 0) return undefined;
    state.refusals--;
    return [429, { error: 'sprite_creation_rate_limited' }, { 'retry-after': '2' }];
  }

  async function answer(request: IncomingMessage): Promise<Answer> {
    const { pathname, searchParams: query } = new URL(request.url ?? '', 'http://sprites');
    const name = pathname.slice('/v1/sprites/'.length);
    if (request.method === 'POST' && name === '') return create(((await json(request)) as { name: string }).name);
    if (name === '') {
      const names = [...all.keys()]
        .sort()
        .filter((it) => it.startsWith(query.get('prefix') ?? '') && it > (query.get('continuation_token') ?? ''));
      const more = names.length > PAGE && { has_more: true, next_continuation_token: names[PAGE - 1] };
      return [200, { sprites: names.slice(0, PAGE).map((it) => ({ name: it })), ...more }];
    }
    if (!all.has(name)) return [404, { error: 'sprite not found' }];
    return request.method === 'DELETE'
      ? remove(name).then(() => [204])
      : [200, { name, status: all.get(name)?.status }];
  }

  function exec(name: string, sprite: Sprite, query: URLSearchParams, socket: WebSocket): void {
    const child = spawn('docker', [
      'exec',
      ...(query.get('stdin') === 'true' ? ['-i'] : []),
      name,
      ...query.getAll('cmd'),
    ]);
    commands.add(child.on('close', () => commands.delete(child)));
    const frame = (kind: number) => (bytes: Buffer) => socket.send(Buffer.concat([Buffer.of(kind), bytes]));
    socket.send(JSON.stringify({ type: 'session_info', session_id: randomUUID(), tty: false }));
    child.stdin.on('error', () => undefined);
    child.stdout.on('data', frame(1));
    child.stderr.on('data', frame(2));
    child.on('close', (code) => {
      frame(3)(Buffer.of(code ?? 1));
      socket.send(JSON.stringify({ type: 'exit', exit_code: code }), () => socket.close());
    });
    socket.on('message', (bytes: Buffer) =>
      bytes[0] === 4 ? child.stdin.end() : bytes[0] === 0 && child.stdin.write(bytes.subarray(1)),
    );
    // A command outlives a disconnect by ten seconds.
    socket.on('error', () => undefined).on('close', () => setTimeout(() => child.stdin.end(), 10_000).unref());
  }

  const sockets = new WebSocketServer({ noServer: true });
  const server = createServer(async (request, response) => {
    const [status, body, headers] = refusal(request) ?? (await answer(request));
    response.writeHead(status, { ...headers }).end(typeof body === 'object' ? JSON.stringify(body) : body);
  });
  server.on('upgrade', async (request, socket, head) => {
    const { pathname, searchParams } = new URL(request.url ?? '', 'http://sprites');
    const [, name = ''] = /^\/v1\/sprites\/([^/]+)\/exec$/.exec(pathname) ?? [];
    const sprite = all.get(name);
    const [status] = refusal(request) ?? (sprite ? [] : [404]);
    socket.on('error', () => undefined);
    if (status || !sprite)
      return void socket.end(`HTTP/1.1 ${status} No\r\nretry-after: 2\r\ncontent-length: 0\r\n\r\n`);
    sprite.sessions++;
    socket.on('close', () => Object.assign(sprite, { sessions: sprite.sessions - 1, activeAt: Date.now() }));
    if (sprite.status === 'cold') void queueDocker(sprite, 'start', name);
    sprite.status = 'running';
    await sprite.busy;
    sockets.handleUpgrade(request, socket, head, (caller) => exec(name, sprite, searchParams, caller));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  const watch = setInterval(() => {
    for (const [name, sprite] of all) {
      const isInUse = sprite.sessions > 0 || [...sprite.tasks.values()].some((until) => until > Date.now());
      if (isInUse || sprite.status === 'cold' || Date.now() - sprite.activeAt < IDLE_MS) continue;
      sprite.status = 'cold';
      state.pauses++;
      void queueDocker(sprite, 'kill', name);
    }
  }, 200);

  return {
    apiUrl: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    token,
    state,
    all,
    create,
    remove,
    /** Returns how many streams it has cut. */
    cut: () => [...sockets.clients].map((socket) => socket.terminate()).length,
    async close() {
      clearInterval(watch);
      server.close();
      // `docker exec` can outlive its container while its input is open, and would keep Jest's worker from exiting.
      for (const command of commands) command.kill('SIGKILL');
      await Promise.all([...all.keys()].map(remove));
    },
  };
}
