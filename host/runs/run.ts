import { basename, dirname, join } from 'node:path';
import type { Kit, Supervisor } from '../../agentctl/protocol.ts';
import { milliseconds } from '../../contract/duration.ts';
import { LaunchFailure, type FailureCode } from '../../contract/failure.ts';
import { withDefaults, type FullRequest } from '../../contract/request.ts';
import type { Findings } from '../../contract/result.ts';
import { shorten } from '../../contract/text.ts';
import type { Machine } from '../../system/machine.ts';
import { isManaged, nameSource } from '../credentials/policy.ts';
import { createGit, type Git } from '../git/git.ts';
import type { Host } from '../host.ts';
import { findRun, type Checkout, type LaunchRecord, type RunRecord, type Workspace } from '../records/record.ts';

/** A launch's id, and Temporal's id of one run of it. */
export interface RunKey {
  id: string;
  runId: string;
}

/** All that a step has to work with. */
export interface Run extends RunKey {
  host: Host;
  request: FullRequest;
  machine: Machine;
  git: Git;
  /** The workspace's path. */
  workspace: string;
  /** The launch's own folder on the machine, outside the workspace. */
  scratch: string;
  /** agentctl's folder, in `scratch`. */
  folder: string;
  supervisor: Supervisor;
  /** Has agentctl install the helper and the shims, once for this step. */
  kit(): Promise<Kit>;
  /** Aborts when the run is closed, or the worker shuts down. */
  signal: AbortSignal;
  /** What the step adds to the result, whether or not it then fails. */
  findings: Findings;
  found(findings: Findings): void;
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
  /** Gives the processes an agentctl other than the run's. */
  folder?: string;
}

export function openRun(host: Host, first: LaunchRecord, runId: string, surroundings: Surroundings): Run {
  const { signal, failsAs, onProgress, folder = runFolder(host, { id: first.id, runId }) } = surroundings;
  const { machine, marker } = host;
  const stallMs = milliseconds(host.config.timing.gitStall);
  const findings: Findings = {};
  const supervisor = host.supervisors.of(machine, folder, signal);
  let record = first;
  let kit: Promise<Kit> | undefined;
  const managed = async () => (isManaged(run) ? { kit: await run.kit(), source: nameSource(run) } : undefined);
  const run: Run = {
    id: record.id,
    runId,
    host,
    request: withDefaults(runIn(record, runId).request),
    machine,
    git: createGit(machine, { failsAs, signal, marker, stallMs, onProgress, managed, secrets: () => host.secrets() }),
    get workspace() {
      return record.workspace?.path ?? host.home.workspace(record.id);
    },
    scratch: host.home.launch(record.id),
    folder,
    supervisor,
    kit: () => (kit ??= supervisor.equip({ waitMs: milliseconds(host.config.timing.workerWait) })),
    signal,
    findings,
    found: (more) => Object.assign(findings, more),
    warn: (warning) => (findings.warnings ??= []).push(shorten(warning, 2000)),
    get record() {
      return record;
    },
    get own() {
      return runIn(record, runId);
    },
    async update(change) {
      record = await host.records.update(record.id, (latest) => {
        change(latest, runIn(latest, runId));
      });
    },
  };
  return run;
}

/** Follows from the ids alone, so that a run can be stopped even when its record cannot be read. */
export function runFolder(host: Host, { id, runId }: RunKey): string {
  return join(runsFolder(host, id), runId);
}

export function keyOfFolder(folder: string): RunKey {
  return { id: basename(dirname(dirname(folder))), runId: basename(folder) };
}

export function runsFolder(host: Host, id: string): string {
  return join(host.home.launch(id), 'runs');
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
