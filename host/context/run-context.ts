import type { FailureCode } from '../../contract/failure-codes.ts';
import type { Environment } from '../../system/home.ts';
import type { Waiter } from '../../system/waits.ts';
import type { GitAuth } from '../credentials/git-auth.ts';
import type { GitTools } from '../git/git.ts';
import type { Location } from '../machines/location.ts';
import type { SupervisorClient } from '../processes/supervisor.ts';
import type { RunProxy } from '../proxy/run-proxy.ts';
import type { LaunchRecord, WorkspaceRecord } from '../records/record.ts';
import type { RunState } from '../records/run-state.ts';
import type { Report } from '../runtime/report.ts';
import type { DependencyCache } from './dependency-cache.ts';
import type { Origin } from './origin.ts';
import type { SharedHistory } from './shared-history.ts';

/** What a step works with. A function that needs only a part of it takes a `Pick` of that part. */
export interface RunContext extends WorkspaceTools {
  state: RunState;
  report: Report;
  /** Aborts when the run is closed, or when the worker shuts down. */
  signal: AbortSignal;
  onWait: Waiter['onWait'];
  /** How long one capture of the workspace may take, as a duration. */
  snapshotTimeout: string;
  location: Location;
  /** Git and files on the worker's host. The same as `git` and `machine`, unless the executor is remote. */
  onHost: GitTools;
  auth: GitAuth;
  origin: Origin;
  sharedHistory: SharedHistory;
  /** Absent on a remote machine, where a cache would be lost with the container. */
  cache: DependencyCache | undefined;
  supervisor: SupervisorClient;
  /** Absent unless the run's machine has the launch proxy. */
  proxy: RunProxy | undefined;
  /** The names of the variables that belong to agents. A trailing `*` matches any suffix. */
  agentVariables: string[];
  /** Reads the values of the secrets that the request names in this field. */
  readSecrets: (field: 'secrets' | 'setupSecrets') => Environment;
  /** A context with the same `state` and `report`, for the location that the record has now. */
  reopen: (changes?: Partial<RunOptions>) => RunContext;
}

/** Git and files on the machine that has the workspace. */
export interface WorkspaceTools extends GitTools {
  /** The workspace's path, as the record has it now. */
  readonly workspace: string;
}

export interface RunOptions {
  signal: AbortSignal;
  /** The code of a git failure that has no more specific one. */
  defaultErrorCode: FailureCode;
  /** Receives git's progress. Default: it is dropped. */
  onProgress?: (text: string) => void;
  /** The run id of the workflow whose activity shows this work's waits. Default: the run's own. */
  workflowRunId?: string;
  /** Selects the agentctl that runs the processes. Default: the run's id, which is the run's own agentctl. */
  supervisorId?: string;
  /** Work on the worker's host, even if the workspace is on a remote machine. Default: false. */
  isOnHost?: boolean;
  /** Work on this temporary machine of the launch's executor. It takes precedence over `isOnHost`. */
  temporaryMachine?: string;
  /** Collects what the work adds to the result. Default: the report of the context that is reopened, or a new one. */
  report?: Report;
  /** See `RunState.companion`. */
  companion?: string;
}

/** Opening a context starts no process, and opens no connection. */
export type OpenRun = (record: LaunchRecord, runId: string, options: RunOptions) => RunContext;

export function updateWorkspace(run: Pick<RunContext, 'state' | 'workspace'>, change: Partial<WorkspaceRecord>) {
  return run.state.update((record) => {
    record.workspace = { path: run.workspace, state: 'claimed', worked: false, ...record.workspace, ...change };
  });
}
