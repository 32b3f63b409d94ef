import type { ClientHttp2Stream, IncomingHttpHeaders } from 'node:http2';
import { pipeline } from 'node:stream/promises';
import { BRIDGE, type BridgeReply } from '../../agentctl/protocol.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import type { CommandResult, Machine } from '../../system/machine.ts';
import { receive } from '../../system/messages.ts';
import { unlessAborted } from '../../system/promises.ts';
import { MachineGoneError, type Link } from './link.ts';

/** A call whose stream ended before its answer. It is never taken for a success. */
export class ConnectionLostError extends LaunchFailure {
  constructor() {
    super('EXECUTOR_LOST', 'The stream to the executor keeps breaking.', { hint: 'Check the network between them.' });
  }
}

export const MAX_CONNECTION_LOSSES = 10;
/** Room for the list of a very large repository's files. */
const LONGEST_ANSWER = 128 * 1024 * 1024;

/** The `Machine` at the other end of a link. `signal` ends a wait for the link to come back. */
export function remoteMachine(link: Link, signal?: AbortSignal): Machine {
  const open = async () => link.current() ?? unlessAborted(link.open(), signal);
  const inHeader = (...args: unknown[]) => ({ [BRIDGE.arguments]: encodeURIComponent(JSON.stringify(args)) });
  const call = async <T>(method: keyof Machine, ...args: unknown[]) =>
    answerOf<T>((await open()).request(method).end(JSON.stringify(args)));

  /** For a call that must not be repeated by itself: its whole step is done again, as after a crash. */
  const once = <T>(work: Promise<T>) =>
    work.catch((error: unknown) => {
      if (error instanceof ConnectionLostError) link.lostCalls++;
      throw error;
    });
  const harmless =
    <T>(method: keyof Machine) =>
    (...args: unknown[]) =>
      retryIdempotent(() => call<T>(method, ...args));
  /** A machine that is gone has no files. */
  const look =
    <T>(method: keyof Machine) =>
    (...args: unknown[]) =>
      harmless<T | undefined>(method)(...args).catch((error: unknown) => {
        if (error instanceof MachineGoneError) return undefined;
        throw error;
      });

  return {
    env: async () => (await open()).env,
    async run({ signal: own, onOutput, ...command }) {
      const stream = (await open()).request('run').end(JSON.stringify([command, onOutput !== undefined]));
      return once(unlessAborted(answerOf<CommandResult>(stream, onOutput), own)).finally(() => stream.destroy());
    },
    kindOf: look('kindOf'),
    list: look('list'),
    read: look('read'),
    realPath: look('realPath'),
    remove: look('remove'),
    findProgram: harmless('findProgram'),
    makeTemporaryFolder: harmless('makeTemporaryFolder'),
    write: harmless('write'),
    makeFolder: harmless('makeFolder'),
    copy: (from, to) => once(call('copy', from, to)),
    move: (from, to) => once(call('move', from, to)),
    download: (path, { signal: own, ...span } = {}) =>
      retryIdempotent(async () => {
        const stream = (await open()).request('download', inHeader(path, span)).end();
        const size = await unlessAborted(sizeOf(stream), own).catch((error: unknown) => {
          stream.destroy();
          throw error;
        });
        // A log that is cut goes on from where it was, and costs its step nothing.
        return { size, bytes: exactly(size, stream, () => span.start ?? link.lostCalls++) };
      }),
    async upload(path, { size, bytes }) {
      const stream = (await open()).request('upload', inHeader(path, size));
      // What goes wrong on this side shows on the other, as a file that is too short.
      pipeline(bytes, stream, { end: false })
        .catch(() => undefined)
        .finally(() => stream.end());
      await once(answerOf(stream)).finally(() => stream.destroy());
    },
    // Launch and worker share this stream, so it is no one step's to abort.
    connectToAgentctl: (folder, env) =>
      retryIdempotent(async () => {
        const stream = (await link.open()).request('connectToAgentctl', inHeader(folder, env));
        await sizeOf(stream);
        return stream.on('end', () => stream.destroy());
      }),
  };
}

/** For work that is safe to repeat: it is, when its stream is cut. */
export async function retryIdempotent<T>(work: () => Promise<T>): Promise<T> {
  for (let cuts = 1; ; cuts++) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof ConnectionLostError) || cuts === MAX_CONNECTION_LOSSES) throw error;
    }
  }
}

function answerOf<T>(stream: ClientHttp2Stream, onOutput?: (text: string) => void): Promise<T> {
  return new Promise((resolve, reject) => {
    const hear = (message: object) => {
      const reply = message as BridgeReply;
      if ('output' in reply) onOutput?.(reply.output);
      else if ('done' in reply) resolve((reply.done ?? undefined) as T);
      else reject(Object.assign(new Error(reply.error), { code: reply.code }));
    };
    receive(stream, hear, LONGEST_ANSWER);
    stream.on('close', () => {
      reject(new ConnectionLostError());
    });
  });
}

/** An answer that is bytes begins with their number. One without it is an error. */
function sizeOf(stream: ClientHttp2Stream): Promise<number> {
  return new Promise((resolve, reject) => {
    const cut = () => {
      reject(new ConnectionLostError());
    };
    stream.on('close', cut).on('response', (headers: IncomingHttpHeaders) => {
      if (BRIDGE.size in headers) resolve(Number(headers[BRIDGE.size]));
      else answerOf(stream.off('close', cut)).then(cut, reject);
    });
  });
}

async function* exactly(size: number, stream: AsyncIterable<Buffer>, onCut: () => void): AsyncGenerator<Buffer> {
  let left = size;
  try {
    for await (const chunk of stream) {
      if ((left -= chunk.length) < 0) break;
      yield chunk;
    }
  } catch {
    // The count tells whether anything is missing.
  }
  if (left === 0) return;
  onCut();
  throw new ConnectionLostError();
}
