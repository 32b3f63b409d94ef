import type { HostReport, HostStatus } from '../contract/host-status.ts';
import type { Result } from '../contract/result.ts';
import type { RunInput } from '../contract/steps.ts';
import type { RunKey } from '../host/records/run-state.ts';
import type { SdkCalls } from './calls.ts';

/** What this worker learns from Temporal about the other hosts, and about workflows. */
export interface Fleet {
  /** The task queue that all hosts poll. */
  taskQueue: string;
  calls: SdkCalls;
  /** The names of the other hosts' executor profiles. */
  profiles(): Promise<string[]>;
  /** The same, as of the last time that Temporal was asked, which is at most half a minute ago. */
  knownProfiles(): string[];
  /** The result of the launch's latest run other than `runId`, if Temporal still has one. */
  lastResultOf(id: string, runId: string): Promise<Result | undefined>;
  /** What Temporal knows of a host. Undefined for one of the first release that is not polling. */
  statusOf(hostId: string): Promise<HostStatus | undefined>;
  /** The hosts that are up. */
  hostsThatAreUp(): Promise<HostStatus[]>;
  /** The run id of the workflow that is open under a launch's id, if there is one. */
  openRunOf(id: string): Promise<string | undefined>;
  /** Tells the fleet this host's state now, and returns that report. */
  report(): Promise<HostReport>;
  /** The first argument of a run's workflow. */
  argumentOf(run: RunKey): Promise<unknown>;
}

/** Completes an input whose request was too long to repeat. */
export async function withRequest(fleet: Fleet, run: RunKey, input: RunInput): Promise<RunInput> {
  return input.isRequestOmitted ? { ...input, request: await fleet.argumentOf(run) } : input;
}
