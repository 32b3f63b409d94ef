// The reports that are added up over all hosts: `usage` and `du`.
import * as z from 'zod';
import { roundDollars } from './dollars.ts';
import { durationSchema } from './fields.ts';
import { strictObject } from './object-schemas.ts';
import { parse } from './parse.ts';
import { toInvalidRequest } from './parse-request.ts';
import type { RunUsage } from './run-summary.ts';

const usageSchema = strictObject({
  /**
   * Counts the runs that are open, or that ended within this duration.
   * @default all runs
   */
  since: durationSchema.optional(),
  /**
   * What to group by: `repo`, `owner`, `agent` or `label:KEY`.
   * @default 'repo'
   */
  by: z
    .string()
    .regex(/^(?:repo|owner|agent|label:.{1,200})$/, 'must be repo, owner, agent or label:KEY.')
    .optional(),
});

const diskSchema = strictObject({
  /**
   * The `olderThan` of the `gc` whose effect is estimated.
   * @default '7d'
   */
  olderThan: durationSchema.optional(),
});

/** The options of `usage`. */
export type UsageOptions = z.infer<typeof usageSchema>;
/** The options of `du`. */
export type DiskOptions = z.infer<typeof diskSchema>;

export const parseUsageOptions = (input: unknown) => parse(usageSchema, input, toInvalidRequest);
export const parseDiskOptions = (input: unknown) => parse(diskSchema, input, toInvalidRequest);

/** A sum over runs, some of which may not have reported the value. */
export interface Amount {
  /** The sum of what was reported. */
  known: number;
  /** The number of runs that reported nothing, or only a part. */
  unknownRuns: number;
}

/** What a set of runs has used. */
export interface UsageTotals {
  /** The number of launches that the runs belong to. */
  launches: number;
  /** The number of runs. */
  runs: number;
  /** The runs' durations, in milliseconds. */
  ms: number;
  /** Input and output tokens together, including cached ones. */
  tokens: Amount;
  /** US dollars. */
  usd: Amount;
}

/** The totals of the runs that share a value. */
export interface UsageGroup extends UsageTotals {
  /** The repository, owner, agent or label value. Absent for the runs that have none. */
  key?: string;
}

/** The result of `usage`. */
export interface Usage {
  /** The groups, most expensive first. Each host lists at most 500. */
  groups: UsageGroup[];
  /** The totals of all runs. A launch whose runs are in several groups counts once. */
  total: UsageTotals;
  /** The names of the hosts that were counted. A host whose worker is not running is not among them. */
  hosts: string[];
  /** What could not be counted, such as a host that did not answer. */
  warnings: string[];
}

/** The result of `du`, for one host. All sizes are in bytes. */
export interface DiskUsage {
  /** The host's name. */
  host: string;
  /** What the host stores, by kind, and how much of it a `gc` would free. */
  parts: { name: string; bytes: number; freeable: number }[];
  /** The 20 largest launches, with their workspaces. `kept` is the reason why `gc` would not remove one. */
  launches: { id: string; bytes: number; kept?: string }[];
  /** The free space on the disk of `SLIPWAY_HOME`. Absent if the host did not answer. */
  free?: number;
  /** What could not be measured. */
  warnings: string[];
}

/** The totals of one run, which is not yet counted as a launch. */
export function totalsOfRun({ tokens, usd, isPartial }: RunUsage, ms = 0): UsageTotals {
  const amount = (value: number | undefined) => ({
    known: value ?? 0,
    unknownRuns: value === undefined || isPartial ? 1 : 0,
  });
  return { launches: 0, runs: 1, ms, tokens: amount(tokens), usd: amount(usd) };
}

export function addUp(parts: UsageTotals[]): UsageTotals {
  const sum = (valueOf: (part: UsageTotals) => number) => parts.reduce((total, part) => total + valueOf(part), 0);
  const amount = (unit: 'tokens' | 'usd') => ({
    known: roundDollars(sum((part) => part[unit].known)),
    unknownRuns: sum((part) => part[unit].unknownRuns),
  });
  const [launches, runs, ms] = [sum((it) => it.launches), sum((it) => it.runs), sum((it) => it.ms)];
  return { launches, runs, ms, tokens: amount('tokens'), usd: amount('usd') };
}

/** Adds up the groups that have the same key, and puts the most expensive first. */
export function mergeGroups(groups: UsageGroup[]): UsageGroup[] {
  const byKey = new Map<string | undefined, UsageTotals>();
  for (const group of groups) byKey.set(group.key, addUp([byKey.get(group.key) ?? addUp([]), group]));
  return [...byKey]
    .map(([key, totals]) => ({ ...(key !== undefined && { key }), ...totals }))
    .sort((a, b) => b.usd.known - a.usd.known || b.tokens.known - a.tokens.known || b.ms - a.ms);
}
