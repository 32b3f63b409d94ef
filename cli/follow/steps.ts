import type { Launch, Progress, Result, StepName } from '../../client/index.ts';
import { printable } from '../../contract/text.ts';
import { describeSpent, describeWarning, duration } from '../io/format.ts';
import type { Output } from '../io/output.ts';
import { watchPending } from './pending.ts';

const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const FRAME_MS = 100;
const WAIT_MS = 1000;

/** Shows a line for each step that has ended, and on a terminal one for the step under way. */
export function showSteps(launch: Launch, output: Output) {
  const { paint } = output;
  let shown = { steps: 0, warnings: 0 };
  let current: { step: StepName; since: number; progress?: string } | undefined;

  let waiting: string | undefined;
  let hasToldOfWait = false;

  const spin = setInterval(() => {
    // The agent's own output needs the terminal to itself.
    if (!current || current.step === 'awaitAgent') return;
    const elapsed = Date.now() - current.since;
    // Mostly another host takes it at once.
    if (waiting && elapsed > WAIT_MS && !hasToldOfWait) {
      hasToldOfWait = true;
      output.note(`Waiting: ${printable(waiting)}`);
    }
    const frame = SPINNER.charAt(Math.floor(elapsed / FRAME_MS) % SPINNER.length);
    output.status(`${frame} ${columns(current.step, elapsed)}  ${printable(current.progress ?? '')}`);
  }, FRAME_MS);

  const stopAsking = watchPending(launch, output, output.isLive ? 500 : 3000, (progress) => {
    if (current) current.progress = progress;
  });

  return {
    /** `before` runs ahead of each step's line, for the output that belongs above it. */
    async show({ result, step }: Progress, before: (name: StepName) => Promise<void>): Promise<void> {
      for (const [index, { name, ms, failed: hasFailed }] of result.steps.entries()) {
        if (index < shown.steps) continue;
        await before(name);
        const detail = hasFailed ? '' : printable(detailOf(name, result) ?? '');
        output.note(
          `${hasFailed ? paint('red', '✗') : paint('green', '✓')} ${columns(name, ms)}  ${paint('dim', detail)}`.trimEnd(),
        );
      }
      for (const warning of result.warnings.slice(shown.warnings)) output.note(describeWarning(warning, paint));
      shown = { steps: result.steps.length, warnings: result.warnings.length };
      waiting = result.waiting;
      if (step !== current?.step) current = step && { step, since: Date.now() };
    },
    /** Leaves the terminal to `work`. */
    aside<T>(work: () => Promise<T>): Promise<T> {
      current = undefined;
      return work();
    },
    close() {
      clearInterval(spin);
      stopAsking();
    },
  };
}

function columns(name: StepName, ms: number): string {
  return name.padEnd(10) + duration(ms).padStart(9);
}

function detailOf(
  name: StepName,
  { host, workspace, repo, branch, base, head, agent, snapshot, warm }: Result,
): string | undefined {
  const details: Partial<Record<StepName, string>> = {
    pickHost: host,
    provision: workspace,
    clone: repo,
    fetchRef: base && `${branch ?? 'no branch'} (base ${base.ref})`,
    verifyHead: head,
    runSetup: warm?.spare ? `in the spare ${workspace ?? ''}${warm.ran ? ', warmed again' : ''}` : undefined,
    awaitAgent: describeSpent(agent),
    snapshot: snapshot?.commit,
  };
  return details[name];
}
