import { CancellationScope, condition, patched } from '@temporalio/workflow';
import type { Question } from '../contract/activity.ts';
import type { StepPlan } from '../contract/steps.ts';
import { openInbox } from './inbox.ts';
import { openQuestions, type RunBeside } from './questions.ts';

interface SteeringOptions {
  runBeside: RunBeside;
  isInteractive: () => boolean;
  onQuestion: (question: Question | undefined) => void;
}

/** Lets callers steer a run's agent, with messages and with answers to its questions. */
export function openSteering({ runBeside, isInteractive, onQuestion }: SteeringOptions) {
  const inbox = openInbox(isInteractive);
  const questions = openQuestions(onQuestion);
  let hasQuestions = false;

  return {
    hasMessage: inbox.hasMessage,
    deliver: inbox.deliver,
    follow(plan: StepPlan): void {
      if (!plan.messages) inbox.disable();
      hasQuestions = plan.questions === true && patched('ask');
    },
    /** Waits for a turn to end. Meanwhile it relays questions, and interrupts the turn for a message with `now`. */
    async during<Report>(turn: Promise<Report>): Promise<Report> {
      const progress = { hasEnded: false };
      const markEnded = () => (progress.hasEnded = true);
      turn.then(markEnded, markEnded);
      const interrupt = async () => {
        await CancellationScope.nonCancellable(() => condition(() => progress.hasEnded || inbox.hasUrgentMessage()));
        if (!progress.hasEnded && inbox.hasMessage())
          await runBeside('interruptAgent', undefined, 'Interrupt the turn for a message');
      };
      // The next turn must not begin before these have ended, or they could reach it.
      const [report] = await Promise.all([turn, interrupt(), hasQuestions && questions.relay(runBeside)]);
      return report;
    },
    /** Refuses further messages and answers. Returns the result's field for the messages that are left. */
    close() {
      questions.close();
      return inbox.close();
    },
  };
}
