import { commandLine } from '../../contract/command-line.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import { localPath } from '../../contract/repo.ts';
import { withDefaults, type FullRequest } from '../../contract/request.ts';
import { generatedBranchOf } from '../../system/launch-name.ts';
import { findRun, requestOf, type Checkout, type LaunchRecord, type RunRecord } from './record.ts';
import type { RecordStore } from './store.ts';

/** A launch's id, and Temporal's id of one run of that launch. */
export interface RunKey {
  id: string;
  runId: string;
}

/** One run's request and its launch's record. */
export interface RunState extends RunKey {
  /** The run's request with every default. It changes when the repository's own defaults have been read. */
  readonly request: FullRequest;
  /** For the checkout of a companion: its name. `record` then describes that checkout, and is kept in memory only. */
  companion?: string;
  /** The launch's record, as of the last `update`. */
  readonly record: LaunchRecord;
  /** This run's entry in `record`. */
  readonly runRecord: RunRecord;
  /** Changes the record on disk, and then here. */
  update: (change: (record: LaunchRecord, runRecord: RunRecord) => void) => Promise<void>;
}

export function openRunState(records: Pick<RecordStore, 'update'>, initial: LaunchRecord, runId: string): RunState {
  const { id } = initial;
  let record = initial;
  const readRequest = () => withDefaults(requestOf(record, requireRun(record, runId)));
  let request = readRequest();
  return {
    id,
    runId,
    get request() {
      return request;
    },
    get record() {
      return record;
    },
    get runRecord() {
      return requireRun(record, runId);
    },
    async update(change) {
      record = await records.update(id, (latest) => {
        change(latest, requireRun(latest, runId));
      });
      request = readRequest();
    },
  };
}

export function openCompanionState(companion: string, record: LaunchRecord, runId: string): RunState {
  const update: RecordStore['update'] = (_, change) => {
    change(record);
    return Promise.resolve(record);
  };
  return Object.assign(openRunState({ update }, record, runId), { companion });
}

export function requireRun(record: LaunchRecord, runId: string): RunRecord {
  const run = findRun(record, runId);
  if (run) return run;
  throw new LaunchFailure('INTERNAL_ERROR', `This host has no record of run ${runId} of ${record.id}.`, {
    hint: `A workflow that was reset cannot continue. \`${commandLine('resume', record.id)}\` runs the launch again.`,
  });
}

export function checkoutOf({ record }: Pick<RunState, 'record'>): Checkout {
  if (!record.checkout) throw new Error('The record has no checkout.');
  return record.checkout;
}

/** The branch of origin that the launch pushes to when no pull request is selected. */
export function pushBranchOf(state: RunState): string {
  return state.request.branch ?? checkoutOf(state).branch ?? generatedBranchOf(state.id);
}

/** Whether an earlier run of this launch had a verified checkout, so that a checkout in this run recreates it. */
export function hadCheckoutBefore({ record }: Pick<RunState, 'record'>): boolean {
  return record.runs.slice(0, -1).some(({ end }) => end?.result.head !== undefined);
}

/** The commit that the launch must be on, wherever its selected ref is. Undefined if that ref decides. */
export function pinnedHeadOf({ record }: Pick<RunState, 'record'>): string | undefined {
  return record.checkout?.head ?? record.start?.head;
}

/** The user's own checkout that the workspace is a worktree of. Undefined on every other executor. */
export function userCheckoutOf({ executor, repo }: FullRequest): string | undefined {
  return executor === 'worktree' ? (localPath(repo) ?? repo) : undefined;
}

/** The address that relative submodule URLs start from. A checkout resolves them against its own remote. */
export function submoduleBaseOf({ record, request }: Pick<RunState, 'record' | 'request'>): string {
  return record.ownRemote?.url ?? record.origin ?? request.repo;
}
