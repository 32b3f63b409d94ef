import { join } from 'node:path';
import { makeFifos, openInput } from '../fifo.ts';
import type { Log } from '../log.ts';
import { startLogged, type LoggedProcess } from '../logged-process.ts';
import type { ProcessSpec } from '../protocol.ts';
import { createEventLogger } from './event-logger.ts';
import { claude, type ClaudeEvent } from './formats/claude.ts';
import type { Questions } from './questions.ts';

interface ControlEvent extends ClaudeEvent {
  request_id?: string;
  request?: { subtype?: string; tool_name?: string; input?: unknown };
}

const DENIAL = 'The person who supervises this task has denied this call.';

/** Starts Claude Code with its stdin open, and answers its requests for permission there, as its own SDK does. */
export function startAskingClaude(
  folder: string,
  spec: ProcessSpec,
  prompt: string,
  log: Log,
  questions: Questions,
): LoggedProcess {
  const path = join(folder, 'agent.stdin');
  makeFifos([path]);
  const input = openInput(path);
  const send = (message: object) => void input.write(Buffer.from(`${JSON.stringify(message)}\n`));
  const withdrawals = new Map<string | undefined, () => void>();

  async function answer({ request_id, request = {} }: ControlEvent): Promise<void> {
    const respond = (response: object) => {
      send({ type: 'control_response', response: { request_id, ...response } });
    };
    if (request.subtype !== 'can_use_tool') {
      respond({ subtype: 'error', error: 'Slipway answers only requests for permission.' });
      return;
    }
    const { id, approved, withdraw } = questions.ask(transcript.describeQuestion(request.tool_name, request.input));
    transcript.addQuestion(id);
    withdrawals.set(request_id, withdraw);
    const response = (await approved)
      ? { behavior: 'allow', updatedInput: request.input }
      : { behavior: 'deny', message: DENIAL };
    withdrawals.delete(request_id);
    respond({ subtype: 'success', response });
  }

  const { transcript, channels, withReport } = createEventLogger(log, spec.secrets, {
    event(event: ControlEvent) {
      if (event.type === 'control_request') void answer(event);
      else if (event.type === 'control_cancel_request') withdrawals.get(event.request_id)?.();
      else claude(event, transcript);
      if (event.type === 'result') input.end();
    },
    // Claude Code would wait for the answer without end. With its input closed, it takes the call as denied.
    overlong(start) {
      if (/^\{"type":"(?:control_request|result)"/.test(start)) input.end();
    },
  });
  const logged = startLogged(folder, spec, channels, input.reader);
  send({ type: 'user', message: { role: 'user', content: prompt } });
  const exited = logged.exited.then(withReport).finally(input.close);
  return { ...logged, exited, reportsOnInterrupt: transcript.reportsOnInterrupt, session: transcript.session };
}
