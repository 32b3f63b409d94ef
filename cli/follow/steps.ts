import type { Launch, Progress, Result, StepName } from '../../client/index.ts';
import { countTurns } from '../../contract/steps.ts';
import { printable, shorten } from '../../contract/text.ts';
import { describeQuestion, describeUsage, describeWarning, formatDuration } from '../io/format.ts';
import type { Output } from '../io/output.ts';
import { watchPending } from './pending.ts';

const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const FRAME_MS = 100;
const QUEUED_NOTICE_MS = 1000;

/** Prints a line for each finished step. On a terminal, it also shows a spinner for the running step. */
export function showSteps(launch: Launch, output: Output) {
  const { paint } = output;
  let shown = { steps: 0, warnings: 0 };
  let current: { step: StepName; since: number; progress?: string } | undefined;

  let waiting: string | undefined;
  let shownQuestion: string | undefined;
  let hasShownQueuedNotice = false;

  const spinnerTimer = setInterval(() => {
    // Show no spinner while the agent or the check runs, because it would mix with their output.
    if (!current || current.step === 'awaitAgent' || current.step === 'runCheck') return;
    const elapsed = Date.now() - current.since;
    // Mention the wait queue only after a delay, because another host usually takes the launch immediately.
    if (waiting && elapsed > QUEUED_NOTICE_MS && !hasShownQueuedNotice) {
      hasShownQueuedNotice = true;
      output.note(`Waiting: ${printable(waiting)}`);
    }
    const frame = SPINNER.charAt(Math.floor(elapsed / FRAME_MS) % SPINNER.length);
    output.status(`${frame} ${formatStep(current.step, elapsed)}  ${printable(current.progress ?? '')}`);
  }, FRAME_MS);

  const stopPolling = watchPending(launch, output, output.isLive ? 500 : 3000, (progress) => {
    if (current) current.progress = progress;
  });

  return {
    /**
     * Prints the new steps and warnings. `beforeStepLine` runs before each step's line, to print what belongs above it.
     */
    async show(
      { result, step }: Progress,
      beforeStepLine: (name: StepName, index: number) => Promise<void>,
    ): Promise<void> {
      for (const [index, { name, ms, failed, passed }] of result.steps.entries()) {
        if (index < shown.steps) continue;
        await beforeStepLine(name, index);
        const hasFailed = failed ?? passed === false;
        const turn = countTurns(result.steps.slice(0, index + 1));
        const detail = printable(turnDetail(name, turn, passed) ?? (failed ? '' : stepDetail(name, result)) ?? '');
        output.note(
          `${hasFailed ? paint('red', '✗') : paint('green', '✓')} ${formatStep(name, ms)}  ${paint('dim', detail)}`.trimEnd(),
        );
        // A script's output is in the log, but the reason why a required file is invalid is not.
        const isLatestCheck = index === result.steps.findLastIndex((it) => it.name === 'runCheck');
        const reason = passed === false && !failed && isLatestCheck ? result.check?.output.split('\n').at(-1) : '';
        if (reason) output.note(paint('dim', `  | ${printable(shorten(reason, 300))}`));
      }
      for (const warning of result.warnings.slice(shown.warnings)) output.note(describeWarning(warning, paint));
      shown = { steps: result.steps.length, warnings: result.warnings.length };
      if (result.question && result.question.id !== shownQuestion)
        output.note(describeQuestion(result, paint).join('\n'));
      shownQuestion = result.question?.id;
      waiting = result.waiting;
      if (step !== current?.step) current = step && { step, since: Date.now() };
    },
    /** Stops the spinner, so that `work` can use the terminal. */
    withoutSpinner<T>(work: () => Promise<T>): Promise<T> {
      current = undefined;
      return work();
    },
    close() {
      clearInterval(spinnerTimer);
      stopPolling();
    },
  };
}

function formatStep(name: StepName, ms: number): string {
  const duration = ` ${formatDuration(ms)}`;
  return name + duration.padStart(19 - name.length);
}

function turnDetail(name: StepName, turn: number, passed: boolean | undefined): string | undefined {
  if (passed !== undefined) return `turn ${turn} ${passed ? 'passed' : 'did not pass'}`;
  return turn > 1 && (name === 'startAgent' || name === 'awaitAgent') ? `turn ${turn}` : undefined;
}

function stepDetail(
  name: StepName,
  { host, workspace, repo, branch, base, head, agent, snapshot, warm, sync, companions = {} }: Result,
): string | undefined {
  const details: Partial<Record<StepName, string>> = {
    pickHost: host,
    provision: workspace,
    clone: repo,
    fetchRef: base && `${branch ?? 'no branch'} (base ${base.ref})`,
    verifyHead: head,
    syncWork:
      sync &&
      (sync.commit === sync.previousHead ? 'nothing new in what the launch selected' : `merged with ${sync.commit}`),
    fetchCompanions: Object.entries(companions)
      .map(([companion, it]) => `${companion} ${it.head.slice(0, 12)}`)
      .join(', '),
    runSetup: warm?.spare ? `in the spare ${workspace ?? ''}${warm.ran ? ', warmed again' : ''}` : undefined,
    awaitAgent: describeUsage(agent),
    snapshot: snapshot?.commit,
  };
  return details[name];
}
