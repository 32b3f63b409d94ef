import { randomBytes } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import type { Question } from '../../contract/activity.ts';
import type { QuestionChange } from '../protocol.ts';

export type Questions = ReturnType<typeof createQuestions>;

/** An agent waits for the responses to its requests, so a working agent has far fewer open than this. */
const MAX_OPEN_QUESTIONS = 100;

/** An agent's requests for permission. agentctl holds them, so they stay open while no worker is running. */
export function createQuestions() {
  const open = new Map<string, { question: Question; settle: (approved: boolean) => void }>();
  const withdrawn = new Set<string>();
  const changes = new EventEmitter().setMaxListeners(0);
  let hasEnded = false;
  let lastClosedAt = 0;

  function close(id: string, approved: boolean): void {
    if (!open.has(id)) return;
    open.get(id)?.settle(approved);
    open.delete(id);
    lastClosedAt = performance.now();
    changes.emit('change');
  }

  return {
    /** `approved` is false unless a person approves. `withdraw` is for an agent that no longer needs the answer. */
    ask(call: Omit<Question, 'id'>) {
      const id = `q-${randomBytes(4).toString('hex')}`;
      const approved = new Promise<boolean>((settle) => {
        if (hasEnded || open.size >= MAX_OPEN_QUESTIONS) settle(false);
        else open.set(id, { question: { id, ...call }, settle });
      });
      changes.emit('change');
      const withdraw = () => {
        if (open.keys().next().value === id) withdrawn.add(id);
        close(id, false);
      };
      return { id, approved, withdraw };
    },
    answer: close,
    async awaitChange(known: string | undefined): Promise<QuestionChange> {
      for (; !hasEnded; await once(changes, 'change')) {
        const [oldest] = open.values();
        if (oldest ? oldest.question.id !== known : withdrawn.has(known ?? '')) return { question: oldest?.question };
      }
      return { hasEnded };
    },
    /** When the agent last had to wait for an answer, on the clock of `performance.now()`. */
    lastWaitedAt: () => (open.size > 0 ? performance.now() : lastClosedAt),
    end(): void {
      hasEnded = true;
      changes.emit('change');
    },
  };
}
