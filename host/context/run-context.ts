import type { CredentialHelperPaths, Supervisor } from '../../agentctl/protocol.ts';
import { milliseconds } from '../../contract/duration.ts';
import { LaunchFailure, type FailureCode } from '../../contract/failure.ts';
import { withDefaults, type FullRequest } from '../../contract/request.ts';
import type { ResultUpdate } from '../../contract/result.ts';
import { shorten } from '../../contract/text.ts';
import type { Machine } from '../../system/machine.ts';
import type { Git } from '../git/git.ts';
import type { Host } from '../host.ts';
import { findRun, type Checkout, type LaunchRecord, type RunRecord, type Workspace } from '../records/record.ts';
import { gitFor } from './open-run.ts';
import { agentctlFolder, placeOf, placeOnHost, type Place } from '../machines/location.ts';

/** A launch's id, and Temporal's id of one run of it. */
export interface RunKey {
  id: string;
  runId: string;
}

/** All that a step has to work with. */
export interface Run extends RunKey {
  host: Host;
  request: FullRequest;
  failsAs: FailureCode;
  place: Place;
  /** The same run, as it works on the worker's host. That is this one, unless the executor is remote. */
  onHost: Run;
  machine: Machine;
  git: Git;
  /** The workspace's path. */
  workspace: string;
  /** The launch's own folder on the machine, outside the workspace. */
  scratch: string;
  /** agentctl's folder, in `scratch`. */
  folder: string;
  supervisor: Supervisor;
  /** Has agentctl install the helper and the shims. That also gives the helper a worker to ask, after a broken stream. */
  kit(): Promise<CredentialHelperPaths>;
  /** Aborts when the run is closed, or the worker shuts down. */
  signal: AbortSignal;
  /** Hears of git's progress. */
  onProgress: (text: string) => void;
  /** What the step adds to the result, whether or not it then fails. */
  findings: ResultUpdate;
  found(findings: ResultUpdate): void;
  warn(warning: string): void;
  /** The record, and this run's part of it, as of the last update. */
  readonly record: LaunchRecord;
  readonly own: RunRecord;
  update(change: (record: LaunchRecord, own: RunRecord) => void): Promise<void>;
}

export interface Surroundings {
  signal: AbortSignal;
  /** The code of a failure that has no more exact one. */
  failsAs: FailureCode;
  onProgress?: (text: string) => void;
  /** Names an agentctl other than the run's, for its processes. */
  occasion?: string;
  /** Works on the worker's host, wherever the workspace is. */
  isOnHost?: boolean;
}

export function openRun(host: Host, first: LaunchRecord, runId: string, surroundings: Surroundings): Run {
  const { signal, failsAs, occasion = runId, onProgress = () => undefined } = surroundings;
  const { id } = first;
  const request = withDefaults(runIn(first, runId).request);
  const findings: ResultUpdate = {};
  let record = first;

  // A place is looked up at each use, since `provision` is what gives a launch its remote one.
  function view(where: () => Place, onHost?: Run): Run {
    const run: Run = {
      ...{ id, runId, host, request, signal, findings, failsAs, onProgress },
      get place() {
        return where();
      },
      get onHost() {
        return onHost && record.remote?.root !== undefined ? onHost : run;
      },
      get machine() {
        return where().machine;
      },
      get git() {
        return gitFor(run);
      },
      get workspace() {
        return record.workspace?.path ?? where().workspace;
      },
      get scratch() {
        return where().scratch;
      },
      get folder() {
        return agentctlFolder(where(), occasion);
      },
      get supervisor() {
        host.remoteLogs.follow(where(), run.folder);
        return host.supervisors.of(run.machine, run.folder, signal);
      },
      kit: () => run.supervisor.equip({ waitMs: milliseconds(host.config.timing.workerWait) }),
      found: (more) => Object.assign(findings, more),
      warn: (warning) => (findings.warnings ??= []).push(shorten(warning, 2000)),
      get record() {
        return record;
      },
      get own() {
        return runIn(record, runId);
      },
      async update(change) {
        record = await host.records.update(id, (latest) => {
          change(latest, runIn(latest, runId));
        });
      },
    };
    return run;
  }

  const onHost = view(() => placeOnHost(host, id));
  return surroundings.isOnHost ? onHost : view(() => placeOf(host, record, signal), onHost);
}

export function runIn(record: LaunchRecord, runId: string): RunRecord {
  const run = findRun(record, runId);
  if (run) return run;
  throw new LaunchFailure('INTERNAL_ERROR', `This host has no record of run ${runId} of ${record.id}.`, {
    hint: `A workflow that was reset cannot go on. \`slipway resume ${record.id}\` runs the launch again.`,
  });
}

export function checkoutOf({ record }: Run): Checkout {
  if (!record.checkout) throw new Error('The record has no checkout.');
  return record.checkout;
}

/** The branch of origin that is the launch's to push to, where no pull request is selected. */
export function ownBranch(run: Run): string {
  return run.request.branch ?? checkoutOf(run).branch ?? `slipway/${run.id}`;
}

export function markWorkspace(run: Run, change: Partial<Workspace>): Promise<void> {
  return run.update((record) => {
    record.workspace = { path: run.workspace, state: 'claimed', worked: false, ...record.workspace, ...change };
  });
}

/** Whether an earlier run of this launch had a verified checkout. */
export function isRemade({ record }: Run): boolean {
  return record.runs.slice(0, -1).some(({ end }) => end?.result.head !== undefined);
}
