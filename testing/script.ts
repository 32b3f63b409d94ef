import type { Applied, PublishOutcome, Pushed, Removed, SnapshotTaken } from '../contract/operations.ts';
import type { LaunchRequest } from '../contract/request.ts';
import type { Result, ResultUpdate } from '../contract/result.ts';
import type { StepName } from '../contract/steps.ts';

/** What a scripted step is told. */
export interface StepCallDetails {
  /** The launch's id. */
  id: string;
  /** 1 for the launch, and one more for each resume. */
  run: number;
  /** The agent's turn in this run, from 1. It is 0 before the agent starts. */
  turn: number;
  /** The request, with the changes of each resume. */
  request: LaunchRequest;
  /** Whether the run is a `resume` with `sync`. */
  isSync: boolean;
  /** The message that began this turn, if one did. */
  message?: string;
  /** Aborts when the launch is stopped, or its turn is interrupted. The step then ends, whether or not it returns. */
  signal: AbortSignal;
  /** Asks for permission, in `awaitAgent` of a request with `permissions: ask`. Resolves with whether it was given. */
  ask: (tool: string, input: string) => Promise<boolean>;
}

/** The fields that a step adds to the result. What is left out of `check` and `snapshot` is filled in. */
export type ScriptedUpdate = Omit<ResultUpdate, 'check' | 'snapshot'> & {
  [Field in 'check' | 'snapshot']?: Partial<Result[Field]>;
};

/** What a scripted operation is told. */
export interface OperationCall {
  /** The launch's id. */
  id: string;
  /** The options that the operation was given. */
  options: Record<string, unknown>;
}

// eslint-disable-next-line @typescript-eslint/no-invalid-void-type -- A function need not return anything.
type Scripted<Call, Answer> = (call: Call) => Answer | void | Promise<Answer | void>;

/**
 * What the steps and operations do. Each function may return fields for the result, wait, or throw a `LaunchFailure`.
 * Whatever has no function succeeds at once.
 */
export interface Script {
  /** By the step's name. `runCheck` fails a turn by returning `{ check: { passed: false } }`. */
  steps?: Partial<Record<Exclude<StepName, 'pickHost' | 'failLaunch'>, Scripted<StepCallDetails, ScriptedUpdate>>>;
  /** The operations on a finished launch. */
  operations?: {
    apply?: Scripted<OperationCall, Partial<Applied>>;
    push?: Scripted<OperationCall, Partial<Pushed>>;
    publish?: Scripted<OperationCall, Partial<PublishOutcome>>;
    snapshot?: Scripted<OperationCall, Partial<SnapshotTaken>>;
    remove?: Scripted<OperationCall, Partial<Removed>>;
  };
}

/** A step or an operation that the worker has begun. */
export interface ScriptedCall {
  /** The launch's id. */
  id: string;
  /** Whether it is a step of a run, or an operation on a finished launch. */
  kind: 'step' | 'operation';
  /** The name that it has in a `Script`. */
  name: string;
}
