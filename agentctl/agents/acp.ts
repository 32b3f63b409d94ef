import { join } from 'node:path';
import type { AnyMessage, SessionNotification, ToolKind } from '@agentclientprotocol/sdk';
import { messageOf } from '../../contract/failure.ts';
import { shortHash } from '../../system/home.ts';
import { makeFifos, openInput } from '../fifo.ts';
import type { Log } from '../log.ts';
import { startLogged, type LoggedProcess } from '../logged-process.ts';
import type { AcpTurn, ProcessSpec } from '../protocol.ts';
import { addAcpUpdate } from './formats/acp.ts';
import { createEventLogger } from './event-logger.ts';
import type { Questions } from './questions.ts';

const UPDATE = 'session/update';
/** How long an agent has to exit by itself after its turn has ended and its stdin is closed. */
const EXIT_WAIT_MS = 2000;
const SESSION_TIMEOUT_MS = 180_000;
/** An agent waits for the responses to its requests, so a working agent has far fewer pending than this. */
const MAX_PENDING_REQUESTS = 1000;

/**
 * Starts an agent that speaks the Agent Client Protocol, and runs one turn. `endAgent` must kill it.
 *
 * agentctl holds the conversation, and not the worker, so that the turn continues while no worker is running.
 */
export function startAcp(
  folder: string,
  spec: ProcessSpec,
  turn: AcpTurn,
  log: Log,
  { questions, endAgent }: { questions: Questions; endAgent: () => void },
): LoggedProcess {
  const inbox = createInbox();
  // Updates before the prompt are not shown, because an agent that loads a session replays its whole history.
  let hasPrompted = false;
  const kinds = new Map<string, ToolKind>();
  let costUsd: number | undefined;
  const { transcript, writeTranscript, channels, withReport } = createEventLogger(log, spec.secrets, {
    // Updates make up most of the stream and need no response, so they are handled here and never queued.
    event(message: AnyMessage & { method?: string; params?: SessionNotification }) {
      const update = message.method === UPDATE ? message.params?.update : undefined;
      if (update && 'toolCallId' in update && 'kind' in update && update.kind) {
        if (kinds.size >= MAX_PENDING_REQUESTS) kinds.clear();
        kinds.set(shortHash(update.toolCallId), update.kind);
      }
      if (!update) inbox.put(message);
      else if (update.sessionUpdate === 'usage_update')
        costUsd = update.cost?.currency === 'USD' ? update.cost.amount : costUsd;
      else if (hasPrompted) addAcpUpdate(update, transcript);
    },
    overlong(start) {
      if (!start.includes(UPDATE)) inbox.close(new Error('The agent sent a message that is too long to read.'));
    },
  });

  const path = join(folder, 'agent.stdin');
  makeFifos([path]);
  const input = openInput(path);
  const logged = startLogged(folder, spec, channels, input.reader);
  const writable = new WritableStream<AnyMessage>({
    write: (message) => input.write(Buffer.from(`${JSON.stringify(message)}\n`)).then(inbox.answered),
  });

  let wasKilledAfterTurn = false;
  let exitTimer: NodeJS.Timeout | undefined;
  const runTurn = async () => {
    // Imported here, because the ACP library is large and most launches never need it.
    const { runAcpTurn } = await import('./acp-turn.ts');
    const stream = { readable: inbox.readable, writable };
    const sessionTimer = setTimeout(() => {
      if (!hasPrompted)
        inbox.close(new Error('The agent opened no session in time. Does it speak the Agent Client Protocol?'));
    }, SESSION_TIMEOUT_MS);
    sessionTimer.unref();
    const onPrompt = () => (hasPrompted = true);
    await runAcpTurn(
      stream,
      { ...turn, cwd: spec.cwd },
      { transcript, writeTranscript, questions, onPrompt, kindOf: (id) => kinds.get(shortHash(id)) },
    );
  };
  const turnEnded = runTurn()
    .catch((error: unknown) => {
      if (!inbox.hasEnded()) transcript.fail(messageOf(error));
    })
    .then(() => {
      transcript.addUsage({ usd: costUsd });
      writeTranscript(true);
      input.end();
      exitTimer = setTimeout(() => {
        wasKilledAfterTurn = true;
        endAgent();
      }, EXIT_WAIT_MS);
    });

  const exited = logged.exited.then(async (ended) => {
    inbox.close();
    input.close();
    await turnEnded;
    clearTimeout(exitTimer);
    return withReport(wasKilledAfterTurn ? { kind: 'exited', exitCode: 0 } : ended);
  });
  return { ...logged, exited, session: transcript.session };
}

function createInbox() {
  let controller: ReadableStreamDefaultController<AnyMessage> | undefined;
  const readable = new ReadableStream<AnyMessage>({
    start: (streamController) => (controller = streamController),
    // The ACP library cancels the stream at the end of the turn. From then on, the controller's methods would throw.
    cancel: () => (controller = undefined),
  });
  let state: 'open' | 'ended' | 'broken' = 'open';
  let pendingRequests = 0;
  const close = (error?: Error) => {
    if (state !== 'open') return;
    state = error ? 'broken' : 'ended';
    if (error) controller?.error(error);
    // Close only after the queued messages have been handled.
    else setImmediate(() => controller?.close());
  };
  return {
    readable,
    close,
    put(message: AnyMessage) {
      if ('id' in message && ++pendingRequests > MAX_PENDING_REQUESTS)
        close(new Error('The agent sent too many requests without waiting for the responses.'));
      if (state === 'open' && 'id' in message) controller?.enqueue(message);
    },
    answered: () => void (pendingRequests = Math.max(0, pendingRequests - 1)),
    hasEnded: () => state === 'ended',
  };
}
