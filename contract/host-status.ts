import * as z from 'zod';
import { hostQueue } from './fleet.ts';
import { object } from './object-schemas.ts';

/** A host that has missed this many reports is down. */
export const MISSED_REPORTS = 3;

export const hostReportSchema = object({
  /** The host name of the worker's machine. */
  name: z.string(),
  /** The worker's version of Slipway. */
  version: z.string(),
  /** The executors that launches can use there. */
  executors: z.array(z.string()),
  /** How many of its launches have not ended. */
  launches: z.int(),
  /** Its `maxLaunches`, if it has one. */
  maxLaunches: z.int().optional(),
  /** The free space in its `SLIPWAY_HOME`. */
  freeBytes: z.number(),
  /** Whether it takes no new launches, after `hosts drain` or with `maxLaunches: 0`. */
  isDraining: z.boolean(),
  /** Present if it has a shared storage. */
  storage: object({
    /** The storage's URL. */
    name: z.string(),
    /** How many of its launches have changes that the storage lacks. */
    pending: z.int(),
    /** The first few of their ids. */
    pendingIds: z.array(z.string()),
    /** Why the oldest of those changes could not be uploaded. Absent while uploads succeed. */
    problem: z.string().optional(),
  }).optional(),
  /** How often it reports, in milliseconds. */
  intervalMs: z.number(),
  /** Its `timing.hostLost`, in milliseconds. */
  hostLostMs: z.number(),
});

export type HostReport = z.infer<typeof hostReportSchema>;

/** A host, as of its last report. A worker of the first release makes none, so only its name is known. */
export interface HostStatus extends Partial<Omit<HostReport, 'name'>> {
  /** The id that results have as `hostId`. */
  id: string;
  /** The host name of the worker's machine. */
  name: string;
  /**
   * - up: its worker is running.
   * - down: it has missed three reports. Its launches wait for it.
   * - gone: it has been unseen for its `timing.hostLost`, or was forgotten. Another host may take its launches over.
   */
  state: 'up' | 'down' | 'gone';
  /** When it last reported or polled, in ISO 8601. */
  lastSeenAt?: string;
}

/** The result of `hosts forget`. */
export interface Forgotten {
  /** The host's id. */
  id: string;
  /** The launches that were running there, and now end as `HOST_LOST`. */
  launches: string[];
}

export function hostWorkflowId(taskQueue: string, hostId: string): string {
  return `host/${hostQueue(taskQueue, hostId)}`;
}
