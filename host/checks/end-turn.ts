import * as z from 'zod';
import { messageOf } from '../../contract/failure.ts';
import { reviewFileOf, reviewSchema } from '../../contract/publish.ts';
import { shortHash } from '../../system/home.ts';
import { openTurn } from '../agents/turn.ts';
import { readTurnEnd, recordTurn } from '../agents/turn-end.ts';
import type { RunContext } from '../context/run-context.ts';
import { machineSecrets, type RecordDependencies } from '../delivery/record-work.ts';
import { takeWork } from '../delivery/save-work.ts';
import { formsOf } from '../delivery/secret-forms.ts';
import type { WorkerSettings } from '../env/worker-settings.ts';
import { turnOf } from '../records/turns.ts';
import { createReport, warnOfSurvivors } from '../runtime/report.ts';
import { parseJsonFile } from './json-schema.ts';
import { readRequiredFile } from './required-files.ts';

export interface CheckDependencies extends RecordDependencies, WorkerSettings {
  /** The secrets that the worker knows. */
  secrets: () => string[];
}

/**
 * Ends what the agent has left running, takes the turn's snapshot, and validates the required files. One write of the
 * record holds all of that, so a check never starts without it.
 */
export async function endTurn(dependencies: CheckDependencies, context: RunContext): Promise<void> {
  const { state } = context;
  const turn = turnOf(state.runRecord);
  const { exits, survivors, tokens } = await openTurn(context).supervisor.stop();
  warnOfSurvivors(context.report, survivors);
  const end = readTurnEnd(dependencies.config, context, exits.agent);
  context.report.add({ agent: end.agent });

  // The snapshot, its warnings and the outputs are reported when the run is closed, and only those of the last turn.
  const run = context.reopen({ report: createReport() });
  const secrets = [...dependencies.secrets(), ...tokens, ...(await machineSecrets(run))];
  const { tree, unreadable, save } = await takeWork(dependencies, run, `${state.runId}-turn-${turn}`, secrets);
  const store = dependencies.snapshots.open(run).onHost.repository;
  const [texts, problems] = [new Map<string, string>(), [] as string[]];
  const read = async (path: string, schema: Record<string, unknown>, masked = secrets) => {
    try {
      if (unreadable.has(path)) throw new Error(`was not read: ${unreadable.get(path) ?? ''}`);
      texts.set(path, await readRequiredFile(run, store, path, secrets));
      return await parseJsonFile(texts.get(path) ?? '', schema, masked);
    } catch (error) {
      return void problems.push(`${path} ${messageOf(error)}.`);
    }
  };

  const { outputSchemas } = state.request;
  const values = [];
  for (const [path, schema] of Object.entries(outputSchemas ?? {}))
    values.push([path, await read(path, schema)] as const);
  if (outputSchemas)
    run.report.add({ outputValues: Object.fromEntries(values.filter(([, value]) => value !== undefined)) });
  const reviewPath = reviewFileOf(state.request);
  // Only here are the secrets of the launch's machine known, which must not be posted in any encoding either.
  const readReview = (path: string) =>
    read(path, z.toJSONSchema(reviewSchema, { io: 'input' }), [...secrets, ...formsOf(secrets)]);
  const review = reviewSchema.optional().parse(reviewPath && (await readReview(reviewPath)));
  // A file that could not be read because of a stop or a shutdown is not invalid.
  context.signal.throwIfAborted();

  const digest = shortHash(JSON.stringify([tree, run.report.values.outputs, review, problems]));
  await state.update((record, runRecord) => {
    save(record, runRecord);
    recordTurn(runRecord, end, { tree, digest, problems });
    runRecord.requiredFiles = Object.fromEntries(texts);
    if (runRecord.publication) runRecord.publication.review = review;
  });
}
