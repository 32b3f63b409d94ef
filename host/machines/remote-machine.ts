import type { ClientHttp2Stream, IncomingHttpHeaders } from 'node:http2';
import { pipeline } from 'node:stream/promises';
import { BRIDGE, type BridgeRange, type BridgeReply } from '../../agentctl/protocol.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import type { CommandResult, Machine } from '../../system/machine.ts';
import { receive } from '../../system/messages.ts';
import { unlessAborted } from '../../system/promises.ts';
import { reportWait, waitFor, waitingFor, type Waiter } from '../../system/waits.ts';
import { MachineGoneError, type Link } from './link.ts';

/** The connection dropped before a call's reply arrived, so the call's outcome is unknown. It never counts as done. */
export class ConnectionLostError extends LaunchFailure {
  constructor() {
    super('EXECUTOR_LOST', 'The connection to the executor keeps dropping.', {
      hint: 'Check the network between the worker and the executor.',
    });
  }
}

export const MAX_CONNECTION_LOSSES = 10;
/** Large enough for the file list of a very large repository. */
const MAX_REPLY_SIZE = 128 * 1024 * 1024;

/** The `Machine` at the other end of a link. The waiter's signal aborts any wait for the link to reconnect. */
export function remoteMachine(link: Link, waiter?: Waiter): Machine {
  const connecting = waitingFor(`a connection to the executor ${link.profile}`, waiter);
  const open = async () => link.current() ?? waitFor(link.open(), connecting);
  const argumentsHeader = (...args: unknown[]) => ({ [BRIDGE.arguments]: encodeURIComponent(JSON.stringify(args)) });
  const call = async <T>(method: keyof Machine, ...args: unknown[]) =>
    readReply<T>((await open()).request(method).end(JSON.stringify(args)));

  /**
   * For a call that is not safe to retry alone. If the connection drops, the whole step runs again, as after a crash.
   */
  const withoutRetry = <T>(work: Promise<T>) =>
    work.catch((error: unknown) => {
      if (error instanceof ConnectionLostError) link.lostCalls++;
      throw error;
    });
  const idempotent =
    <T>(method: keyof Machine) =>
    (...args: unknown[]) =>
      retryIdempotent(() => call<T>(method, ...args));
  /** An idempotent call that returns undefined if the machine was deleted, since its files then no longer exist. */
  const unlessMachineGone =
    <T>(method: keyof Machine) =>
    (...args: unknown[]) =>
      idempotent<T | undefined>(method)(...args).catch((error: unknown) => {
        if (error instanceof MachineGoneError) return undefined;
        throw error;
      });

  return {
    env: async () => (await open()).env,
    async run({ signal: callSignal, onOutput, ...command }) {
      const stream = (await open()).request('run').end(JSON.stringify([command, onOutput !== undefined]));
      return withoutRetry(unlessAborted(readReply<CommandResult>(stream, onOutput), callSignal)).finally(() =>
        stream.destroy(),
      );
    },
    kindOf: unlessMachineGone('kindOf'),
    sizesOf: idempotent('sizesOf'),
    list: unlessMachineGone('list'),
    read: unlessMachineGone('read'),
    realPath: unlessMachineGone('realPath'),
    remove: unlessMachineGone('remove'),
    findProgram: idempotent('findProgram'),
    makeTemporaryFolder: idempotent('makeTemporaryFolder'),
    write: idempotent('write'),
    makeFolder: idempotent('makeFolder'),
    copy: (from, to) => withoutRetry(call('copy', from, to)),
    move: (from, to) => withoutRetry(call('move', from, to)),
    download: (path, { signal: callSignal, start, maxBytes, waitForGrowth } = {}) =>
      retryIdempotent(async () => {
        const range: BridgeRange = { start, most: maxBytes, waits: waitForGrowth };
        const stream = (await open()).request('download', argumentsHeader(path, range)).end();
        const size = await unlessAborted(readSize(stream), callSignal).catch((error: unknown) => {
          stream.destroy();
          throw error;
        });
        // A download with a `start`, such as a log's, resumes from its offset. So it does not count as a lost call,
        // which would restart the step.
        return { size, bytes: readExactly(size, stream, () => start ?? link.lostCalls++) };
      }),
    async upload(path, { size, bytes }) {
      const stream = (await open()).request('upload', argumentsHeader(path, size));
      // A local error ends the stream early, and the bridge then reports that the file is too short.
      pipeline(bytes, stream, { end: false })
        .catch(() => undefined)
        .finally(() => stream.end());
      await withoutRetry(readReply(stream)).finally(() => stream.destroy());
    },
    // The launch and the worker share this stream, so one step's `signal` must not abort it.
    connectToAgentctl: (folder, env) =>
      retryIdempotent(async () => {
        const stream = (await reportWait(link.open(), connecting)).request(
          'reachAgentctl',
          argumentsHeader(folder, env),
        );
        await readSize(stream);
        return stream.on('end', () => stream.destroy());
      }),
  };
}

/** Runs idempotent work, and retries it if the connection drops, for up to `MAX_CONNECTION_LOSSES` attempts. */
export async function retryIdempotent<T>(work: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof ConnectionLostError) || attempt === MAX_CONNECTION_LOSSES) throw error;
    }
  }
}

function readReply<T>(stream: ClientHttp2Stream, onOutput?: (text: string) => void): Promise<T> {
  return new Promise((resolve, reject) => {
    const onMessage = (message: object) => {
      const reply = message as BridgeReply;
      if ('output' in reply) onOutput?.(reply.output);
      else if ('done' in reply) resolve((reply.done ?? undefined) as T);
      else reject(Object.assign(new Error(reply.error), { code: reply.code }));
    };
    receive(stream, onMessage, MAX_REPLY_SIZE);
    stream.on('close', () => {
      reject(new ConnectionLostError());
    });
  });
}

/** Reads the size header of a binary reply. A reply without that header carries an error. */
function readSize(stream: ClientHttp2Stream): Promise<number> {
  return new Promise((resolve, reject) => {
    const onClose = () => {
      reject(new ConnectionLostError());
    };
    stream.on('close', onClose).on('response', (headers: IncomingHttpHeaders) => {
      if (BRIDGE.size in headers) resolve(Number(headers[BRIDGE.size]));
      else readReply(stream.off('close', onClose)).then(onClose, reject);
    });
  });
}

/** Yields the stream's chunks, and throws `ConnectionLostError` unless they add up to exactly `size` bytes. */
async function* readExactly(
  size: number,
  stream: AsyncIterable<Buffer>,
  onConnectionLost: () => void,
): AsyncGenerator<Buffer> {
  let remaining = size;
  try {
    for await (const chunk of stream) {
      if ((remaining -= chunk.length) < 0) break;
      yield chunk;
    }
  } catch {
    // The byte count below detects whether anything is missing.
  }
  if (remaining === 0) return;
  onConnectionLost();
  throw new ConnectionLostError();
}
