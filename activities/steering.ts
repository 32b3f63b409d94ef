import type { Host } from '../host/host.ts';
import { answerQuestion, interruptTurn, nextQuestion } from '../host/steering/current-turn.ts';
import { withHeartbeat } from './activity.ts';

/** The activities that run beside `awaitAgent`. */
export function steeringActivities(host: Host) {
  return {
    interruptAgent: () => withHeartbeat(host, 'PROCESS_LOST', (caller) => interruptTurn(host, caller)),
    awaitQuestion: ({ known }: { known?: string }) =>
      withHeartbeat(host, 'PROCESS_LOST', (caller) => nextQuestion(host, caller, known)),
    answerQuestion: (answer: { question: string; approved: boolean }) =>
      withHeartbeat(host, 'PROCESS_LOST', (caller) => answerQuestion(host, caller, answer)),
  };
}
