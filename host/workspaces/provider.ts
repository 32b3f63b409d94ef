import type { Config } from '../../contract/config.ts';
import type { Attempt } from '../lifecycle/perform.ts';
import type { Run } from '../context/run-context.ts';
import { ownClone } from './clone.ts';
import { worktree } from './worktree.ts';

/** How a kind of workspace is made and unmade. Scripts, agents and snapshots are the same on all of them. */
export interface Executor {
  /** The address of the launch's remote, if it has one. */
  origin(run: Run): Promise<string | undefined>;
  /** The path for a launch that has had no workspace, if nothing is in the way there. */
  reserve(run: Run): Promise<string>;
  /** Whether the workspace's folder is the checkout that the launch left. */
  holdsCheckout(run: Run): Promise<boolean>;
  /** Leaves the workspace an empty folder. */
  empty(run: Run): Promise<void>;
  /** Gives the launch a repository, and settles its base. */
  clone(run: Run, attempt: Attempt): Promise<void>;
  /** Settles the commit, records it, and checks it out. */
  checkOut(run: Run, attempt: Attempt): Promise<void>;
  /** Commits that would go with the workspace, in words. `isHeadTaken`: the work on HEAD was applied. */
  objection(run: Run, isHeadTaken: boolean): Promise<string | undefined>;
  /** Removes the workspace. Returns whether a branch of it stays behind. */
  destroy(run: Run, force: boolean): Promise<boolean>;
}

export function executorNames({ executors }: Config): string[] {
  return ['local', 'worktree', ...Object.keys(executors)];
}

/** A remote executor only changes the machine that the clone is on. */
export function executorOf({ request }: Run): Executor {
  return request.executor === 'worktree' ? worktree : ownClone;
}
