import { join } from 'node:path';
import type { AnyMessage, SessionNotification, ToolKind } from '@agentclientprotocol/sdk';
import { messageOf } from '../../contract/failure.ts';
import { shortHash } from '../../system/home.ts';
import { makeFifos, openInput } from '../fifo.ts';
import type { Log } from '../log.ts';
import { startLogged, type Logged } from '../logged-process.ts';
import type { AcpTurn, ProcessSpec } from '../protocol.ts';
import { acpUpdate } from './formats/acp.ts';
import { narrate } from './narrate.ts';

const UPDATE = 'session/update';
/** How long an agent has to exit by itself, once its turn is over and its input has ended. */
const LINGER_MS = 2000;
const OPENING_MS = 180_000;
/** An agent waits for its answers, so it has far fewer open than this. */
const MOST_UNANSWERED = 1000;

/** Starts an agent that speaks the Agent Client Protocol, and has one turn with it. `end` is to end all of the run. */
export function startAcp(folder: string, spec: ProcessSpec, turn: AcpTurn, log: Log, end: () => void): Logged {
  const inbox = createInbox();
  // An agent that loads a session tells all of it again.
  let isListening = false;
  const kinds = new Map<string, ToolKind>();
  let costUsd: number | undefined;
  const { story, show, channels, withReport } = narrate(log, spec.secrets, {
    // Updates are most of the stream and need no answer, so they never wait in a queue.
    event(message: AnyMessage & { method?: string; params?: SessionNotification }) {
      const update = message.method === UPDATE ? message.params?.update : undefined;
      if (update && 'toolCallId' in update && 'kind' in update && update.kind) {
        if (kinds.size >= MOST_UNANSWERED) kinds.clear();
        kinds.set(shortHash(update.toolCallId), update.kind);
      }
      if (!update) inbox.put(message);
      else if (update.sessionUpdate === 'usage_update')
        costUsd = update.cost?.currency === 'USD' ? update.cost.amount : costUsd;
      else if (isListening) acpUpdate(update, story);
    },
    overlong(start) {
      if (!start.includes(UPDATE)) inbox.close(new Error('It sent a message that is too long to answer.'));
    },
  });

  const path = join(folder, 'agent.stdin');
  makeFifos([path]);
  const input = openInput(path);
  const logged = startLogged(folder, spec, channels, input.reader);
  const writable = new WritableStream<AnyMessage>({
    write: (message) => input.write(Buffer.from(`${JSON.stringify(message)}\n`)).then(inbox.answered),
  });

  let isDismissed = false;
  let linger: NodeJS.Timeout | undefined;
  const talk = async () => {
    // The protocol's library is large, and most launches never need it.
    const { converse } = await import('./acp-turn.ts');
    const stream = { readable: inbox.readable, writable };
    const silence = setTimeout(() => {
      if (!isListening)
        inbox.close(new Error('It opened no session in time. Does it speak the Agent Client Protocol?'));
    }, OPENING_MS);
    silence.unref();
    const onPrompt = () => (isListening = true);
    await converse(
      stream,
      { ...turn, cwd: spec.cwd },
      { story, show, onPrompt, kindOf: (id) => kinds.get(shortHash(id)) },
    );
  };
  const talked = talk()
    .catch((error: unknown) => {
      if (!inbox.hasEnded()) story.fail(messageOf(error));
    })
    .then(() => {
      story.spend({ usd: costUsd });
      show(true);
      input.end();
      linger = setTimeout(() => {
        isDismissed = true;
        end();
      }, LINGER_MS);
    });

  const exited = logged.exited.then(async (ended) => {
    inbox.close();
    input.close();
    await talked;
    clearTimeout(linger);
    return withReport(isDismissed ? { kind: 'exited', exitCode: 0 } : ended);
  });
  return { ...logged, exited };
}

function createInbox() {
  let controller: ReadableStreamDefaultController<AnyMessage>;
  const readable = new ReadableStream<AnyMessage>({ start: (own) => (controller = own) });
  let state: 'open' | 'ended' | 'broken' = 'open';
  let unanswered = 0;
  const close = (error?: Error) => {
    if (state !== 'open') return;
    state = error ? 'broken' : 'ended';
    if (error) controller.error(error);
    // After what is in the queue has been acted on.
    else setImmediate(controller.close.bind(controller));
  };
  return {
    readable,
    close,
    put(message: AnyMessage) {
      if ('id' in message && ++unanswered > MOST_UNANSWERED) close(new Error('It asks without waiting for answers.'));
      if (state === 'open' && 'id' in message) controller.enqueue(message);
    },
    answered: () => void (unanswered = Math.max(0, unanswered - 1)),
    hasEnded: () => state === 'ended',
  };
}
