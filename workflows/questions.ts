import { condition, defineUpdate, setHandler, workflowInfo } from '@temporalio/workflow';
import type { Activities } from '../activities/index.ts';
import type { Question } from '../contract/activity.ts';
import { commandLine } from '../contract/command-line.ts';
import { LaunchFailure } from '../contract/failure.ts';
import { MAX_QUESTIONS, questionNotFound, type Answered } from '../contract/messages.ts';
import { markdownCode } from '../contract/text.ts';
import type { ActivityResult } from './dispatch.ts';
import { validatorOf } from './failure.ts';

/** Runs an activity on the launch's host, beside the current step. */
export type RunBeside = <Name extends 'interruptAgent' | 'awaitQuestion' | 'answerQuestion'>(
  name: Name,
  argument: Parameters<Activities[Name]>[0],
  summary: string,
) => Promise<ActivityResult<Name>>;

/** Handles the Updates `approve` and `deny`, whose argument is a question's id. One question is open at a time. */
export function openQuestions(onChange: (question: Question | undefined) => void) {
  const { workflowId: id } = workflowInfo();
  const answers: { question: Question; approved: boolean }[] = [];
  let open: Question | undefined;
  let isClosed = false;
  let count = 0;

  function setOpen(question: Question | undefined): void {
    if (open === question) return;
    open = question;
    onChange(question);
  }

  const validator = validatorOf((question) => {
    if (!open || question !== open.id) throw questionNotFound(id, question, open?.id);
  });
  for (const [name, approved] of Object.entries({ approve: true, deny: false })) {
    const answer = (question: unknown): Answered => {
      if (open) answers.push({ question: open, approved });
      setOpen(undefined);
      return { id, question: String(question), approved };
    };
    setHandler(defineUpdate<Answered, [unknown]>(name), answer, { validator });
  }

  return {
    /** Carries the questions of the current turn here, and their answers back, until the agent exits. */
    async relay(runBeside: RunBeside): Promise<void> {
      for (let known: string | undefined; ;) {
        // This also runs while a question is open, because the agent may withdraw it, or exit.
        const next = runBeside('awaitQuestion', { known }, "Wait for the agent's next question");
        let hasChanged = false;
        const markChanged = () => (hasChanged = true);
        next.then(markChanged, markChanged);
        await condition(() => hasChanged || answers.length > 0);
        for (const { question, approved } of answers.splice(0)) {
          const summary = `${approved ? 'Approve' : 'Deny'} ${markdownCode(`${question.tool} ${question.input}`)}`;
          await runBeside('answerQuestion', { question: question.id, approved }, summary);
        }
        const { question, hasEnded } = await next;
        if (isClosed) return;
        setOpen(question);
        if (hasEnded) return;
        known = question?.id;
        if (question && ++count > MAX_QUESTIONS) {
          throw new LaunchFailure(
            'AGENT_FAILED',
            `The agent has asked more than ${MAX_QUESTIONS} questions in one run.`,
            {
              hint: `Its work so far is in the snapshot. \`${commandLine('resume', id)}\` continues.`,
            },
          );
        }
      }
    },
    close(): void {
      isClosed = true;
      setOpen(undefined);
    },
  };
}
