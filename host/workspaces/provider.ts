import type { FullRequest } from '../../contract/request.ts';
import type { RunContext } from '../context/run-context.ts';

/** How one kind of workspace is created and removed. Scripts, agents and snapshots work the same on every kind. */
export interface WorkspaceProvider {
  /** May give a launch that has no machine yet one that exists, by changing its record. */
  chooseMachine?: (run: RunContext) => Promise<void>;
  /** The address of the launch's remote, if it has one. */
  findOrigin: (run: RunContext) => Promise<string | undefined>;
  /** Chooses the path for a launch that has had no workspace. Fails if that path or its branch is in use. */
  reserve: (run: RunContext) => Promise<string>;
  /** Whether the workspace's folder is still the checkout that the launch left there. */
  holdsCheckout: (run: RunContext) => Promise<boolean>;
  /** Leaves the workspace an empty folder. */
  empty: (run: RunContext) => Promise<void>;
  /** Whether `clone` and `checkOut` may begin before the workflow asks for them: they touch only Slipway's own folders. */
  canCheckOutEarly?: boolean;
  /** Gives the launch a repository, and records its base. */
  clone: (run: RunContext, attempt: StepAttempt) => Promise<void>;
  /** Resolves the commit, records it, and checks it out. */
  checkOut: (run: RunContext, attempt: StepAttempt) => Promise<void>;
  /**
   * Describes the commits that would be lost with the workspace, as a phrase that follows its path. `isHeadDelivered`:
   * the work on HEAD was applied or pushed.
   */
  findRemovalBlocker: (run: RunContext, isHeadDelivered: boolean) => Promise<string | undefined>;
  /** Removes the workspace, and returns whether its branch was kept. */
  destroy: (run: RunContext, force: boolean) => Promise<boolean>;
}

export type ProviderFor = (request: FullRequest) => WorkspaceProvider;

export interface StepAttempt {
  /** When the step first started. Deadlines count from then, so that a restart does not move them. */
  startedAt: number;
  /** Whether a crash or a lost connection interrupted this step before, so that its work may be half done. */
  isRedone: boolean;
}
