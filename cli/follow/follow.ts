import { setTimeout as sleep } from 'node:timers/promises';
import type { Launch, Progress, Result } from '../../client/index.ts';
import { commandLine } from '../../contract/command-line.ts';
import { isRejectedBeforeRun, toFailure } from '../../contract/failure.ts';
import { hasEnded } from '../../contract/steps.ts';
import { printable } from '../../contract/text.ts';
import type { Context } from '../context/context.ts';
import {
  describeFailure,
  describeFiles,
  describeProxy,
  describePublished,
  describeUndelivered,
  table,
} from '../io/format.ts';
import { exitStatus } from '../io/output.ts';
import { withStaleWorkerHint } from './stale-worker.ts';
import { attachTo, hasTerminal } from '../io/terminal.ts';
import { showLog } from './log.ts';
import { showSteps } from './steps.ts';

const PROGRESS_DELAY_MS = 500;

/** Starts a run and shows its progress, until the run ends or until its agent is running. Ctrl-C stops the run. */
export async function follow(
  context: Context,
  start: () => Promise<Launch>,
  until: 'ended' | 'running',
): Promise<void> {
  const { output } = context;
  const starting = start();
  const removeInterruptHandler = stopOnInterrupt(context, starting);
  try {
    const launch = await starting;
    const duplicateNote = launch.isNew
      ? ''
      : ` exists already, and is not run again: showing the existing launch. To run it again, use \`${commandLine('resume', launch.id)}\`.`;
    output.note(output.paint('bold', printable(launch.id)) + printable(duplicateNote));
    const { result: last, hasShownLog } = await showProgress(context, launch, until);
    const result = await withStaleWorkerHint(last, context.env);
    printSummary(context, result, hasShownLog);
    output.report(result, until === 'running' && !result.failure ? result.id : undefined);
    process.exitCode = exitStatus(result);
  } finally {
    removeInterruptHandler();
  }
}

async function showProgress({ output }: Context, launch: Launch, until: 'ended' | 'running') {
  const steps = showSteps(launch, output);
  let log: ReturnType<typeof showLog> | undefined;
  let hasOfferedTerminal = false;
  try {
    // Give a quick launch time to start first, because following its history step by step slows it down. An error is
    // ignored here because the loop below reports it.
    if (launch.isNew)
      await Promise.race([
        launch.started().catch(() => undefined),
        sleep(PROGRESS_DELAY_MS, undefined, { ref: false }),
      ]);
    for await (const progress of launch.watch()) {
      const { result } = progress;
      const isDone = hasEnded(result) || result.state === until;
      const shouldAttach = result.interactive === true && until === 'ended' && hasTerminal() && !output.isJson;
      if (until === 'ended' && result.run !== undefined) log ??= showLog(launch, result.run, output, !shouldAttach);
      const finalIndex = findFinalStep(progress);
      const visibleResult = isDone ? result : { ...result, steps: result.steps.slice(0, finalIndex) };
      await steps.show({ ...progress, result: visibleResult }, async (name, index) => {
        if (isDone && (index === finalIndex || name === 'failLaunch')) await log?.finish();
      });
      if (result.state === 'running') log?.startAgentOutput();
      if (result.state === 'running' && result.interactive && !hasOfferedTerminal) {
        hasOfferedTerminal = true;
        if (!shouldAttach)
          output.note(`To attach to the agent's terminal, run \`${commandLine('attach', launch.id)}\`.`);
        else if (await steps.withoutSpinner(() => attachTo(launch, output).catch(ignoreNoTerminal))) {
          log?.cancel();
          return { result, hasShownLog: false };
        }
      }
      if (isDone) return { result, hasShownLog: (await log?.finish()) ?? false };
    }
    return { result: await launch.status(), hasShownLog: false };
  } finally {
    steps.close();
  }
}

/**
 * The index of the step after which no process prints any more. Its line and the later ones are held back until the run
 * has ended, because they must follow the last output, and the log is complete only then.
 */
function findFinalStep({ result: { steps }, step }: Progress): number | undefined {
  const index = steps.findLastIndex(({ name }) => ['startAgent', 'awaitAgent', 'runCheck'].includes(name));
  const { name, passed, failed } = steps[index] ?? {};
  const isFinal = name === 'runCheck' ? (failed ?? passed) : name === 'awaitAgent' && step !== 'runCheck';
  return isFinal ? index : undefined;
}

/**
 * Ignores the error for an agent that ended before it could be attached to. The launch's result reports that ending.
 */
function ignoreNoTerminal(error: unknown): false {
  if (toFailure(error).code !== 'NO_TERMINAL') throw error;
  return false;
}

function printSummary({ output }: Context, result: Result, hasShownLog: boolean): void {
  const { id, failure, snapshot, dirty, ui, supersededBy } = result;
  const ending = isRejectedBeforeRun(failure?.code) ? 'was not run' : result.state;
  const state = supersededBy === undefined ? ending : `${ending}, superseded by ${printable(supersededBy)}`;
  const { paint } = output;
  const isOutputInLog = ['runSetup', 'startAgent', 'awaitAgent', 'runCheck', 'snapshot'].includes(failure?.step ?? '');
  for (const line of [...describeProxy(result), ...describeUndelivered(result, paint)]) output.note(line);
  if (failure) output.note(describeFailure(failure, paint, !(hasShownLog && isOutputInLog)));
  output.note(`${paint('bold', printable(id))} ${state}${ui === undefined ? '' : paint('dim', `  ${ui}`)}`);
  if (result.published && Object.keys(result.published).length > 0) {
    const files = snapshot && result.published.branch !== undefined ? describeFiles(snapshot, paint) : [];
    output.note([...files, ...describePublished(result.published)].join('\n'));
    return;
  }
  if (!snapshot) return;
  if (snapshot.fileCount === 0) {
    output.note('No file was changed.');
    return;
  }
  const nextCommands = [
    ['review', commandLine('diff', id)],
    ['take', commandLine('apply', id, dirty ? '--uncommitted' : '')],
    ['discard', commandLine('rm', id, '--force')],
  ];
  output.note([...describeFiles(snapshot, paint), '', ...table(nextCommands).map((line) => `  ${line}`)].join('\n'));
}

function stopOnInterrupt({ output }: Context, starting: Promise<Launch>): () => void {
  let isStopping = false;
  let isFinished = false;
  const stop = async (launch: Launch) => {
    for (let isFirst = true; !isFinished; isFirst = false) {
      if (await launch.stop().then(Boolean, () => false)) return;
      if (isFirst)
        output.note(
          `Temporal has not recorded the stop yet. Retrying. If you exit now, run \`${commandLine('stop', launch.id)}\`.`,
        );
      await sleep(500, undefined, { ref: false });
    }
  };
  const onInterrupt = () => {
    if (isStopping) process.exit(130);
    isStopping = true;
    output.note('Stopping the launch. Press Ctrl-C again to exit without waiting.');
    // If the launch failed to start, `follow` reports that error.
    starting.then(stop).catch(() => undefined);
  };
  process.on('SIGINT', onInterrupt);
  return () => {
    isFinished = true;
    process.off('SIGINT', onInterrupt);
  };
}
