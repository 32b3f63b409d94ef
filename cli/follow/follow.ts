import { setTimeout as sleep } from 'node:timers/promises';
import type { Launch, Result } from '../../client/index.ts';
import { isRefusal, toFailure } from '../../contract/failure.ts';
import { hasEnded } from '../../contract/steps.ts';
import type { Context } from '../context/context.ts';
import { describeFailure, describeFiles, table } from '../io/format.ts';
import { exitStatus } from '../io/output.ts';
import { withStaleWorkerHint } from './stale-worker.ts';
import { attachTo, hasTerminal } from '../io/terminal.ts';
import { showLog } from './log.ts';
import { showSteps } from './steps.ts';

const HEAD_START_MS = 500;

/** Starts a run and shows it, until it ends or only until its agent runs. Ctrl-C stops it. */
export async function follow(
  context: Context,
  start: () => Promise<Launch>,
  until: 'ended' | 'running',
): Promise<void> {
  const { output } = context;
  const starting = start();
  const restore = stopOnInterrupt(context, starting);
  try {
    const launch = await starting;
    const again = launch.isNew
      ? ''
      : ` exists already, and is not run again: this is that launch. \`slipway resume ${launch.id}\` runs it again.`;
    output.note(output.paint('bold', launch.id) + again);
    const { result: last, hasShownLog } = await show(context, launch, until);
    const result = await withStaleWorkerHint(last, context.env);
    tellEnd(context, result, hasShownLog);
    output.report(result, until === 'running' && !result.failure ? result.id : undefined);
    process.exitCode = exitStatus(result);
  } finally {
    restore();
  }
}

async function show({ output }: Context, launch: Launch, until: 'ended' | 'running') {
  const steps = showSteps(launch, output);
  let log: ReturnType<typeof showLog> | undefined;
  let hasJoined = false;
  try {
    // Following each step holds up a quick launch. Whatever went wrong is told below.
    if (launch.isNew)
      await Promise.race([launch.started().catch(() => undefined), sleep(HEAD_START_MS, undefined, { ref: false })]);
    for await (const progress of launch.watch()) {
      const { result } = progress;
      const isDone = hasEnded(result) || result.state === until;
      const joins = result.interactive === true && until === 'ended' && hasTerminal() && !output.isJson;
      if (until === 'ended' && result.run !== undefined) log ??= showLog(launch, result.run, output, !joins);
      // The agent's last words come before the line that says it has ended, and the log is whole only at the very end.
      const agentEnd = result.steps.findIndex(({ name }) => name === 'awaitAgent');
      const steady = isDone || agentEnd < 0 ? result : { ...result, steps: result.steps.slice(0, agentEnd) };
      await steps.show({ ...progress, result: steady }, async (name) => {
        if (isDone && (name === 'awaitAgent' || name === 'failLaunch')) await log?.finish();
      });
      if (result.state === 'running') log?.release();
      if (result.state === 'running' && result.interactive && !hasJoined) {
        hasJoined = true;
        if (!joins) output.note(`\`slipway attach ${launch.id}\` joins the agent's terminal.`);
        else if (await steps.aside(() => attachTo(launch, output).catch(unlessEnded))) {
          log?.leave();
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

/** An agent that has ended before anyone could join it is told of by the launch's result. */
function unlessEnded(error: unknown): false {
  if (toFailure(error).code !== 'NO_TERMINAL') throw error;
  return false;
}

function tellEnd({ output }: Context, result: Result, hasShownLog: boolean): void {
  const { id, failure, snapshot, dirty, ui, supersededBy } = result;
  const ending = isRefusal(failure?.code) ? 'was not run' : result.state;
  const state = supersededBy === undefined ? ending : `${ending}, superseded by ${supersededBy}`;
  const { paint } = output;
  const isScript = failure?.step !== 'clone' && failure?.step !== 'fetchRef';
  if (failure) output.note(describeFailure(failure, paint, !(hasShownLog && isScript)));
  output.note(`${paint('bold', id)} ${state}${ui === undefined ? '' : paint('dim', `  ${ui}`)}`);
  if (!snapshot) return;
  if (snapshot.fileCount === 0) {
    output.note('No file was changed.');
    return;
  }
  const next = [
    ['review', `slipway diff ${id}`],
    ['take', `slipway apply ${id}${dirty ? ' --uncommitted' : ''}`],
    ['discard', `slipway rm ${id} --force`],
  ];
  output.note([...describeFiles(snapshot, paint), '', ...table(next).map((line) => `  ${line}`)].join('\n'));
}

function stopOnInterrupt({ output }: Context, starting: Promise<Launch>): () => void {
  let isStopping = false;
  let isOver = false;
  const stop = async (launch: Launch) => {
    for (let isFirst = true; !isOver; isFirst = false) {
      if (await launch.stop().then(Boolean, () => false)) return;
      if (isFirst)
        output.note(
          `The stop is not on record yet, and is sent again. If you leave, run \`slipway stop ${launch.id}\`.`,
        );
      await sleep(500, undefined, { ref: false });
    }
  };
  const onInterrupt = () => {
    if (isStopping) process.exit(130);
    isStopping = true;
    output.note('Stopping the launch. Ctrl-C again leaves without waiting for that.');
    // A launch that did not start is told of by the wait for it.
    starting.then(stop).catch(() => undefined);
  };
  process.on('SIGINT', onInterrupt);
  return () => {
    isOver = true;
    process.off('SIGINT', onInterrupt);
  };
}
