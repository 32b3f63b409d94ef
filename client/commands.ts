import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { PassThrough, Writable, type Duplex, type Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { LaunchFailure } from '../contract/failure.ts';
import type { CommandExit, Input, Reply, Size } from '../contract/frames.ts';
import { parseId } from '../contract/parse-request.ts';
import { parseCommandCall, type CommandCall } from '../contract/terminal.ts';
import { receive, send } from '../system/messages.ts';
import { failureFromResponse, findGateway, gatewayUnavailable, gatewayUnreachable, launchPath } from './gateway.ts';
import type { Session } from './session.ts';

/** Options for `Launch.spawn` and `Launch.shell`. */
export interface SpawnOptions extends CommandCall {
  /**
   * Aborting disconnects from the command, which hangs it up. The call, or `exited` once the command has started, then
   * rejects with the signal's reason.
   *
   * @default undefined
   */
  signal?: AbortSignal;
}

/** A command that is running in a launch's workspace. */
export interface Spawned {
  /** The command's standard input. */
  stdin: Writable;
  /**
   * The command's standard output, or all of its output if it runs on a terminal. Read both this and `stderr`, because
   * the command blocks once either buffer is full.
   */
  stdout: Readable;
  /** The command's standard error. Empty if the command runs on a terminal. */
  stderr: Readable;
  /** Changes the size of the command's terminal. */
  resize(size: Size): void;
  /**
   * Resolves with the command's exit code or signal. Rejects with `GATEWAY_UNAVAILABLE` if the connection closes before
   * the command ends.
   */
  exited: Promise<CommandExit>;
}

/** Options for `Launch.exec`. */
export interface ExecOptions extends Pick<SpawnOptions, 'env' | 'signal'> {
  /**
   * Written to the command's standard input, which is then closed.
   *
   * @default No input
   */
  stdin?: string | Uint8Array;
}

/** How a command that `Launch.exec` ran ended, and what it printed. */
export type Executed = CommandExit & {
  /** The command's whole standard output, decoded as UTF-8. */
  stdout: string;
  /** The command's whole standard error, decoded as UTF-8. */
  stderr: string;
};

const CHUNK_BYTES = 256 * 1024;

export async function execInWorkspace(
  session: Session,
  id: string,
  command: string[],
  { stdin, ...options }: ExecOptions,
): Promise<Executed> {
  const spawned = await spawnInWorkspace(session, id, { ...options, command });
  spawned.stdin.end(stdin);
  const [stdout, stderr, exit] = await Promise.all([text(spawned.stdout), text(spawned.stderr), spawned.exited]);
  return { ...exit, stdout, stderr };
}

/** Resolves once the command has started. */
export async function spawnInWorkspace(
  session: Session,
  id: string,
  { signal: callerSignal, ...uncheckedCall }: SpawnOptions,
): Promise<Spawned> {
  const call = parseCommandCall(uncheckedCall);
  const signal = AbortSignal.any([session.signal, ...(callerSignal ? [callerSignal] : [])]);
  const stream = await openCommandSocket(session, parseId(id), signal);
  send(stream, call);
  return toSpawned(stream, signal);
}

async function openCommandSocket(session: Session, id: string, signal: AbortSignal): Promise<Duplex> {
  signal.throwIfAborted();
  const { url, headers } = await findGateway(session, id);
  const { WebSocket, createWebSocketStream } = await import('ws');
  const socket = new WebSocket(url.replace(/^http/, 'ws') + launchPath(id, 'exec'), {
    headers,
    perMessageDeflate: false,
  });
  const stream = createWebSocketStream(socket).on('error', () => undefined);
  const rejection = once(socket, 'unexpected-response', { signal }).then(async ([, response]) => {
    throw await failureFromResponse(response as IncomingMessage, url);
  });
  try {
    await Promise.race([once(socket, 'open', { signal }), rejection]);
    return stream;
  } catch (error) {
    socket.terminate();
    signal.throwIfAborted();
    throw error instanceof LaunchFailure ? error : gatewayUnreachable(url, error);
  }
}

/**
 * Wraps a gateway connection in the command's streams. Resolves when the gateway reports that the command has started.
 */
function toSpawned(stream: Duplex, signal: AbortSignal): Promise<Spawned> {
  const [stdout, stderr] = [new PassThrough(), new PassThrough()];
  const sendInput = (input: Input) => stream.writable && send(stream, input);
  // Standard input is sent one chunk at a time. The gateway acknowledges each with `taken` when it can accept more.
  let onStdinAck = (): void => undefined;
  const write = (bytes: Buffer, done: () => void) => {
    if (bytes.length === 0 || !stream.writable) done();
    else {
      onStdinAck = () => {
        write(bytes.subarray(CHUNK_BYTES), done);
      };
      sendInput({ stdin: bytes.subarray(0, CHUNK_BYTES).toString('base64') });
    }
  };
  const stdin = new Writable({
    write(bytes: Buffer, _, done) {
      write(bytes, done);
    },
    final(done) {
      sendInput({ end: true });
      done();
    },
  });
  const forward = (output: PassThrough, encoded: string) => {
    if (!output.destroyed && !output.write(Buffer.from(encoded, 'base64'))) stream.pause();
  };
  for (const output of [stdout, stderr]) output.on('drain', () => stream.resume()).on('close', () => stream.resume());

  return new Promise((resolveSpawned, rejectSpawned) => {
    const exited = new Promise<CommandExit>((resolve, reject) => {
      const disconnect = () => stream.destroy();
      signal.addEventListener('abort', disconnect);
      stream.on('end', disconnect).on('close', () => {
        signal.removeEventListener('abort', disconnect);
        for (const output of [stdout, stderr]) output.end();
        reject(
          signal.aborted
            ? (signal.reason as Error)
            : gatewayUnavailable('The connection ended before the command did, so its exit status is unknown.'),
        );
      });
      receive(stream, (message) => {
        const reply = message as Reply;
        if ('opened' in reply)
          resolveSpawned({ stdin, stdout, stderr, exited, resize: (size) => void sendInput({ size }) });
        else if ('taken' in reply) onStdinAck();
        else if ('stdout' in reply) forward(stdout, reply.stdout);
        else if ('stderr' in reply) forward(stderr, reply.stderr);
        else {
          if ('exit' in reply) resolve(reply.exit);
          else reject(LaunchFailure.from(reply.failure));
          disconnect();
        }
      });
    });
    exited.catch(rejectSpawned);
  });
}
