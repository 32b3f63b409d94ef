import { commandLine } from '../../contract/command-line.ts';
import { LaunchFailure, toFailure } from '../../contract/failure.ts';
import { MAX_OUTPUT_CHARACTERS, shorten } from '../../contract/text.ts';
import type { Environment } from '../../system/home.ts';
import { catalogueOf } from '../agents/catalogue.ts';
import { PROVIDERS } from '../agents/models/providers.ts';
import { expectSuccess } from '../context/process-failure.ts';
import type { RunContext } from '../context/run-context.ts';
import { machineSecrets } from '../delivery/record-work.ts';
import type { RunState } from '../records/run-state.ts';
import {
  attemptOf,
  checkedTurnOf,
  checkSupervisorIdOf,
  earlierChecksOf,
  turnOf,
  type CheckedTurn,
} from '../records/turns.ts';
import { startScript } from '../scripts/script.ts';
import { endTurn, type CheckDependencies } from './end-turn.ts';
import { putBack } from './put-back.ts';
import { restoreRequiredFiles } from './required-files.ts';

type Verdict = NonNullable<CheckedTurn['verdict']>;

const WORDING = {
  subject: 'The check',
  failed: 'CHECK_FAILED',
  timedOut: 'CHECK_FAILED',
  timeoutField: 'setup',
} as const;

/**
 * Checks the work of the turn that has just ended, and reports the outcome. Throws if the work has failed and no turn is
 * left. After a crash it goes on where it was: the script never starts twice for one turn.
 */
export async function checkTurn(dependencies: CheckDependencies, run: RunContext): Promise<void> {
  const { state, report } = run;
  if (!checkedTurnOf(state.runRecord)) await endTurn(dependencies, run);
  const turn = checkedTurnOf(state.runRecord);
  if (!turn) throw new Error('The record has no snapshot of this turn.');
  const previous = earlierChecksOf(state.runRecord).at(-1);
  const isUnchanged = turn.digest === previous?.digest;
  const verdict =
    turn.verdict ?? (isUnchanged ? previous.verdict : undefined) ?? (await evaluateTurn(dependencies, run, turn));
  await state.update((_, runRecord) => Object.assign(checkedTurnOf(runRecord) ?? {}, { verdict }));

  const { failure, output } = verdict;
  const [attempts, maxAttempts] = [attemptOf(state.runRecord), state.request.check?.attempts ?? 1];
  report.add({ agent: turn.agent, check: { passed: !failure, attempts, tree: turn.tree, output } });
  if (!failure || (attempts < maxAttempts && !isUnchanged)) return;
  const ending = isUnchanged
    ? ` The agent then changed nothing in turn ${turnOf(state.runRecord)}.`
    : attempts > 1
      ? ` That was the last of ${attempts} attempts.`
      : '';
  const isNotFound = failure.message.endsWith('status 127.');
  const more = isNotFound
    ? 'A command of the check was not found. '
    : isUnchanged
      ? ''
      : '--attempts (check.attempts) gives the agent more turns. ';
  throw new LaunchFailure(failure.code, failure.message + ending, {
    hint: `${more}The work is in the snapshot: \`${commandLine('diff', state.id)}\` shows it, and \`${commandLine('resume', state.id)}\` goes on.`,
    output: failure.code === 'CHECK_FAILED' ? output : undefined,
  });
}

/** The script runs only once the required files are valid, since it may read them. */
async function evaluateTurn(
  dependencies: CheckDependencies,
  run: RunContext,
  { problems, tree }: CheckedTurn,
): Promise<Verdict> {
  if (problems.length > 0) {
    const output = shorten(problems.join('\n'), MAX_OUTPUT_CHARACTERS);
    return { failure: { code: 'OUTPUT_INVALID', message: `A required file is not valid. ${output}` }, output };
  }
  if (run.state.request.check?.script === undefined) return { output: '' };
  const verdict = await runCheckScript(
    dependencies,
    run.reopen({ supervisorId: checkSupervisorIdOf(run.state.runRecord) }),
  );
  await putBack(dependencies.snapshots, run, tree);
  await restoreRequiredFiles(run, [...dependencies.secrets(), ...(await machineSecrets(run))]);
  return verdict;
}

async function runCheckScript(dependencies: CheckDependencies, run: RunContext): Promise<Verdict> {
  const { state, supervisor } = run;
  await startScript(run, 'check', { env: withoutModelKeys(dependencies, state) });
  const exit = await supervisor.awaitExit({ name: 'check' });
  await supervisor.stop();
  // A check that could not start, or whose end is unknown, says nothing about the work.
  if (exit.kind !== 'exited') expectSuccess(run, exit, WORDING);
  const { timedOut = false, output = '' } = exit.kind === 'exited' ? exit : {};
  const failed = (message: string): Verdict => ({ failure: { code: 'CHECK_FAILED', message }, output });
  const { check, timeouts } = state.request;
  if (timedOut) return failed(`The check was still running after ${check?.timeout ?? timeouts.setup}, and was ended.`);
  try {
    expectSuccess(run, exit, WORDING);
    return { output };
  } catch (error) {
    return failed(toFailure(error).message);
  }
}

/** Unsets every agent's key. Another agent's stays if the request gives it by name, since the tests may need it. */
function withoutModelKeys({ config }: CheckDependencies, { request }: RunState): Environment {
  const catalogue = catalogueOf(config);
  const all = [...Object.keys(PROVIDERS), ...[...catalogue.values()].flatMap(({ keys = [] }) => keys)];
  const isRequested = (name: string) => name in request.env || request.secrets.includes(name);
  const own = catalogue.get(request.agent.name ?? '')?.keys ?? [];
  return Object.fromEntries([...all.filter((name) => !isRequested(name)), ...own].map((name) => [name, undefined]));
}

/** For a run that is closed during its check: puts back what the check has changed so far. */
export async function undoInterruptedCheck(
  { snapshots }: Pick<CheckDependencies, 'snapshots'>,
  run: RunContext,
): Promise<void> {
  const { record, runRecord } = run.state;
  const turn = checkedTurnOf(runRecord);
  if (turn && !turn.verdict && record.workspace?.state === 'ready') await putBack(snapshots, run, turn.tree);
}
