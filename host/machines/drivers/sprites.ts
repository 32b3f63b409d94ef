import { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import type { SpritesProfile } from '../../../contract/profile.ts';
import { lastLines, MAX_OUTPUT_CHARACTERS } from '../../../contract/text.ts';
import type { DriverContext, ExecutorDriver, Shell } from './driver.ts';
import { machineName, namePrefix } from './names.ts';
import { spritesApi } from './sprites-api.ts';

/** The first byte of each binary frame. */
const FRAME = { stdin: 0, stdout: 1, stderr: 2, exit: 3, endOfStdin: 4 };
const PING_MS = 15_000;

interface Page {
  sprites?: { name: string }[] | null;
  has_more?: boolean;
  next_continuation_token?: string;
}

/** Runs each launch in its own sprite. agentctl keeps the sprite awake while it supervises a process. */
export function spritesDriver(profile: SpritesProfile, context: DriverContext): ExecutorDriver {
  const api = spritesApi(profile, context);
  const prefix = namePrefix(context.hostId);
  // A launch id cannot be recovered from a sprite's name. So for a sprite of no known launch, the name serves as id.
  const nameOf = (id: string) => (id.startsWith(prefix) ? id : machineName(context.hostId, id));
  const exists = async (id: string, signal?: AbortSignal) =>
    (await api.call('GET', `/${nameOf(id)}`, { expected: [404], signal })).status !== 404;

  return {
    // A command's arguments are sent in the URL, so only /bin/sh goes there. Everything else is sent on stdin.
    shell: async (id) =>
      shellFromSocket(await api.connect(`/${nameOf(id)}/exec?cmd=%2Fbin%2Fsh&path=%2Fbin%2Fsh&stdin=true`)),
    machines: {
      isRootMounted: false,
      async provide(id, signal) {
        if (await exists(id, signal)) return;
        await api.call('POST', '', { body: { name: nameOf(id) }, signal }).catch(async (error: unknown) => {
          // The API has no distinct status for a name that is taken, so check whether the sprite exists now.
          if (signal.aborted || !(await exists(id, signal))) throw error;
        });
      },
      ensureRunning: async (id) => ({ gone: (await exists(id)) ? undefined : 'was deleted' }),
      async destroy(id) {
        await api.call('DELETE', `/${nameOf(id)}`, { expected: [404] });
      },
      async list(knownIds) {
        const names = [];
        for (let next: string | undefined = ''; next !== undefined;) {
          const query = new URLSearchParams({
            prefix,
            max_results: '50',
            ...(next !== '' && { continuation_token: next }),
          });
          const page = JSON.parse((await api.call('GET', `?${query.toString()}`)).body) as Page;
          names.push(...(page.sprites ?? []).map(({ name }) => name));
          next = (page.has_more && page.next_continuation_token) || undefined;
        }
        const ids = new Map((await knownIds()).map((id) => [nameOf(id), id]));
        return names.filter((name) => name.startsWith(prefix)).map((name) => ids.get(name) ?? name);
      },
    },
  };
}

function shellFromSocket(socket: WebSocket): Shell {
  let stderrTail = '';
  const ping = setInterval(() => {
    socket.ping();
  }, PING_MS);
  const stream = new Duplex({
    read() {
      socket.resume();
    },
    write(bytes: Buffer, _, done) {
      socket.send(Buffer.concat([Buffer.of(FRAME.stdin), bytes]), done);
    },
    destroy(error, done) {
      clearInterval(ping);
      socket.send(Buffer.of(FRAME.endOfStdin), socket.terminate.bind(socket));
      setTimeout(socket.terminate.bind(socket), 1000).unref();
      done(error);
    },
  });
  socket.on('message', (frame: Buffer, isBinary) => {
    const [kind] = isBinary ? frame : [];
    if (kind === FRAME.stdout && !stream.push(frame.subarray(1))) socket.pause();
    if (kind === FRAME.stderr) stderrTail = (stderrTail + frame.subarray(1).toString()).slice(-MAX_OUTPUT_CHARACTERS);
    if (kind === FRAME.exit) socket.close(1000);
  });
  socket.on('close', () => stream.destroy());
  const stderr = new Promise<string>((resolve) => {
    stream
      .on('error', () => undefined)
      .on('close', () => {
        resolve(lastLines(stderrTail));
      });
  });
  return { stream, stderr };
}
