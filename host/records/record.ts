import { z } from 'zod';
import { requestSchema } from '../../contract/request.ts';
import { baseSchema, failureSchema, findingsSchema, resultSchema } from '../../contract/result.ts';
import { advance, emptyResult, STEP_NAMES } from '../../contract/steps.ts';

export const RECORD_VERSION = 1;

const outcomeSchema = z.object({ ms: z.number(), found: findingsSchema, failure: failureSchema.optional() });

const runSchema = z.object({
  /** Temporal's run id, and the server and namespace that gave it. */
  id: z.string(),
  temporal: z.string(),
  request: requestSchema,
  /** Where this run's part of the log begins. */
  logOffset: z.int(),
  /** Settled by `provision`: whether the run makes a checkout or goes on in an earlier run's, and has a setup. */
  plan: z.object({ checkout: z.boolean(), setup: z.boolean() }).optional(),
  /** Settled by `clone`: the base's branch name. */
  base: z.string().optional(),
  /** By their place in the run. A step without an outcome was cut short, or is still going on. */
  steps: z.record(
    z.string(),
    z.object({ name: z.enum(STEP_NAMES), startedAt: z.number(), outcome: outcomeSchema.optional() }),
  ),
  /** Set first when a run is closed. From then on no step starts. */
  isClosed: z.boolean().optional(),
  /** Set last, when nothing is left to do for it. */
  end: z.object({ at: z.number(), found: findingsSchema, result: resultSchema }).optional(),
});

const workspaceSchema = z.object({
  path: z.string(),
  /**
   * claimed: this launch's, with no checkout yet. ready: holds the checkout. spoiled: its HEAD failed the proof.
   * contested: holds a branch that is not Slipway's to discard.
   */
  state: z.enum(['claimed', 'ready', 'spoiled', 'contested', 'removed']),
  /** Whether an agent, or a person between two runs, may have worked in it. */
  worked: z.boolean(),
});

const checkoutSchema = z.object({ branch: z.string(), head: z.string(), base: baseSchema });

export const recordSchema = z.object({
  version: z.literal(RECORD_VERSION),
  id: z.string(),
  workspace: workspaceSchema.optional(),
  /** Written before the branch is made, so that a second dispatch and a resume go on with the same commit. */
  checkout: checkoutSchema.optional(),
  runs: z.tuple([runSchema], runSchema),
});

/** What exists on this host for one launch. What happened to it is in Temporal. */
export type LaunchRecord = z.infer<typeof recordSchema>;
export type RunRecord = z.infer<typeof runSchema>;
export type Outcome = z.infer<typeof outcomeSchema>;
export type Workspace = z.infer<typeof workspaceSchema>;
export type Checkout = z.infer<typeof checkoutSchema>;

export function lastRun({ runs }: LaunchRecord): RunRecord {
  return runs.at(-1) ?? runs[0];
}

export function findRun(record: LaunchRecord | undefined, runId: string): RunRecord | undefined {
  return record?.runs.find(({ id }) => id === runId);
}

export function resultOf({ id }: LaunchRecord, run: RunRecord) {
  const steps = Object.values(run.steps);
  return (
    run.end?.result ??
    steps.reduce((sum, { name, outcome }) => (outcome ? advance(sum, name, outcome) : sum), emptyResult(id))
  );
}
