import * as z from 'zod';
import { FAILURE_CODES } from './failure-codes.ts';
import { object } from './object-schemas.ts';

export const MAX_LISTED_RUNS = 100;

export const stateSchema = z.enum(['preparing', 'running', 'completed', 'failed', 'stopped']);

const runUsageSchema = object({
  /** Input and output tokens together, including cached ones. Absent if they are unknown. */
  tokens: z.number().optional(),
  /** US dollars. Absent if they are unknown. */
  usd: z.number().optional(),
  /** True if a turn ended without reporting all that it used, so that the real numbers are higher. */
  isPartial: z.boolean().optional(),
});

export const runSummarySchema = object({
  /** 1 for the launch, and one more for each resume. */
  run: z.int(),
  /** When a host took the run, in ISO 8601. */
  startedAt: z.string(),
  /** When its processes had ended and its work was recorded. */
  endedAt: z.string().optional(),
  /** How the run ended, or `running`. */
  state: stateSchema,
  /** The code of its failure. */
  code: z.enum(FAILURE_CODES).optional(),
  /** What this run alone used: the launch proxy's count if there is one, and otherwise the agent's own. */
  usage: runUsageSchema,
});

/** The times, the outcome and the usage of one run of a launch. */
export type RunSummary = z.infer<typeof runSummarySchema>;
export type RunUsage = z.infer<typeof runUsageSchema>;
