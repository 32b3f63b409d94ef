import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { PassThrough, Writable, type Duplex, type Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { LaunchFailure } from '../contract/failure.ts';
import type { CommandExit, Input, Reply, Size } from '../contract/frames.ts';
import { parseId } from '../contract/parse-request.ts';
import { parseCommandCall, type CommandCall } from '../contract/terminal.ts';
import { receive, send } from '../system/messages.ts';
import { findGateway, gatewayUnavailable, noAnswer, refusalIn } from './gateway.ts';
import type { Session } from './session.ts';

export interface SpawnOptions extends CommandCall {
  /** Hangs up on the command, and rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** A command that runs in a launch's workspace. On a terminal, all of its output is in `stdout`. */
export interface Spawned {
  stdin: Writable;
  /** Read both, or the command waits once they are full. */
  stdout: Readable;
  stderr: Readable;
  resize(size: Size): void;
  /** Rejects with `GATEWAY_UNAVAILABLE` where the connection ends before the command does. */
  exited: Promise<CommandExit>;
}

export interface ExecOptions extends Pick<SpawnOptions, 'env' | 'signal'> {
  /** Default: none. */
  stdin?: string | Uint8Array;
}

export type Executed = CommandExit & { stdout: string; stderr: string };

const CHUNK_BYTES = 256 * 1024;

export async function execIn(
  session: Session,
  id: string,
  command: string[],
  { stdin, ...options }: ExecOptions,
): Promise<Executed> {
  const spawned = await spawnIn(session, id, { ...options, command });
  spawned.stdin.end(stdin);
  const [stdout, stderr, exit] = await Promise.all([text(spawned.stdout), text(spawned.stderr), spawned.exited]);
  return { ...exit, stdout, stderr };
}

/** Resolves once the command has started. */
export async function spawnIn(session: Session, id: string, { signal: own, ...given }: SpawnOptions): Promise<Spawned> {
  const call = parseCommandCall(given);
  const signal = AbortSignal.any([session.signal, ...(own ? [own] : [])]);
  const stream = await dial(session, parseId(id), signal);
  send(stream, call);
  return attend(stream, signal);
}

async function dial(session: Session, id: string, signal: AbortSignal): Promise<Duplex> {
  signal.throwIfAborted();
  const { url, headers } = await findGateway(session, id);
  const { WebSocket, createWebSocketStream } = await import('ws');
  const socket = new WebSocket(`${url.replace(/^http/, 'ws')}/launches/${id}/exec`, {
    headers,
    perMessageDeflate: false,
  });
  const stream = createWebSocketStream(socket).on('error', () => undefined);
  const refusal = once(socket, 'unexpected-response', { signal }).then(async ([, response]) => {
    throw await refusalIn(response as IncomingMessage, url);
  });
  try {
    await Promise.race([once(socket, 'open', { signal }), refusal]);
    return stream;
  } catch (error) {
    socket.terminate();
    signal.throwIfAborted();
    throw error instanceof LaunchFailure ? error : noAnswer(url, error);
  }
}

function attend(stream: Duplex, signal: AbortSignal): Promise<Spawned> {
  const [stdout, stderr] = [new PassThrough(), new PassThrough()];
  const tell = (input: Input) => stream.writable && send(stream, input);
  let onTaken = (): void => undefined;
  const write = (bytes: Buffer, done: () => void) => {
    if (bytes.length === 0 || !stream.writable) done();
    else {
      onTaken = () => {
        write(bytes.subarray(CHUNK_BYTES), done);
      };
      tell({ stdin: bytes.subarray(0, CHUNK_BYTES).toString('base64') });
    }
  };
  const stdin = new Writable({
    write(bytes: Buffer, _, done) {
      write(bytes, done);
    },
    final(done) {
      tell({ end: true });
      done();
    },
  });
  const pass = (output: PassThrough, encoded: string) => {
    if (!output.destroyed && !output.write(Buffer.from(encoded, 'base64'))) stream.pause();
  };
  for (const output of [stdout, stderr]) output.on('drain', () => stream.resume()).on('close', () => stream.resume());

  return new Promise((opened, notOpened) => {
    const exited = new Promise<CommandExit>((resolve, reject) => {
      const hangUp = () => stream.destroy();
      signal.addEventListener('abort', hangUp);
      stream.on('end', hangUp).on('close', () => {
        signal.removeEventListener('abort', hangUp);
        for (const output of [stdout, stderr]) output.end();
        reject(
          signal.aborted
            ? (signal.reason as Error)
            : gatewayUnavailable('The connection ended before the command did, so how that ended is unknown.'),
        );
      });
      receive(stream, (message) => {
        const reply = message as Reply;
        if ('opened' in reply) opened({ stdin, stdout, stderr, exited, resize: (size) => void tell({ size }) });
        else if ('taken' in reply) onTaken();
        else if ('stdout' in reply) pass(stdout, reply.stdout);
        else if ('stderr' in reply) pass(stderr, reply.stderr);
        else {
          if ('exit' in reply) resolve(reply.exit);
          else reject(LaunchFailure.from(reply.failure));
          hangUp();
        }
      });
    });
    exited.catch(notOpened);
  });
}
