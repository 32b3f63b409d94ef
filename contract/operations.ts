import * as z from 'zod';
import { branchName, durationSchema, LIMITS, pathInWorkspace, text } from './fields.ts';
import { strictObject } from './object-schemas.ts';
import { parse } from './parse.ts';
import { toInvalidRequest } from './parse-request.ts';
import type { Published } from './publish.ts';
import type { Failure, Snapshot } from './result.ts';

const path = text.regex(/^\//, "must be an absolute path on the worker's host.");

export const ALLOWANCES = ['secrets', 'filtered', 'conflicts', 'protected', 'settings'] as const;

/** A kind of unsafe work that `apply` or `push` can be told to deliver anyway. */
export type Allowance = (typeof ALLOWANCES)[number];

const deliveryFields = {
  /**
   * Leaves out the files that only setup changed, and the request's `outputs`.
   * @default false
   */
  agentOnly: z.boolean().optional(),
  /**
   * Keeps the agent's own commits, and adds one for what it left uncommitted.
   * @default false
   */
  commits: z.boolean().optional(),
  /**
   * The kinds of unsafe work to deliver with a warning, instead of failing with `UNSAFE_WORK`.
   * @default []
   */
  allow: z.array(z.enum(ALLOWANCES)).max(LIMITS.entries).optional(),
  /**
   * Paths, folders or globs that the work may not change, in addition to the request's `protect`.
   * @default []
   */
  protect: z.array(pathInWorkspace).max(LIMITS.entries).optional(),
  /**
   * Signs the commits, and fails if that does not work without a prompt. Otherwise they are signed if the user's git
   * has `commit.gpgSign`, and a failure to sign is a warning.
   * @default false
   */
  sign: z.boolean().optional(),
};

const applySchema = strictObject({
  ...deliveryFields,
  /**
   * Runs the checkout's commit hooks.
   * @default false
   */
  hooks: z.boolean().optional(),
  /**
   * The absolute path of the checkout to apply to, on the worker's host.
   * @default the launch's `repo` if that is a checkout, else `current`
   */
  into: path.optional(),
  /**
   * The checkout that the caller is in. The SDK fills it in.
   * @default the checkout that contains the current directory, if the caller is on the launch's host
   */
  current: path.optional(),
  /**
   * An existing branch that receives the commit.
   * @default the checkout's current branch
   */
  onto: branchName().optional(),
  /**
   * The commit message.
   * @default 'Apply the work of ID'
   */
  message: text.optional(),
  /**
   * A shell command that must succeed first. It runs in a temporary checkout of what is about to be applied.
   * @default none
   */
  verify: text.optional(),
  /**
   * Merges the work into the working tree, and makes no commit. Cannot be combined with `onto`, `message`,
   * `commits`, `sign` or `hooks`.
   * @default false
   */
  uncommitted: z.boolean().optional(),
})
  .refine(({ uncommitted, onto, message }) => !uncommitted || (onto ?? message) === undefined, {
    path: ['uncommitted'],
    error: 'makes no commit, so it takes neither `onto` nor `message`.',
  })
  .refine(({ uncommitted, commits, sign, hooks }) => !uncommitted || ![commits, sign, hooks].includes(true), {
    path: ['uncommitted'],
    error: 'makes no commit, so it takes none of `commits`, `sign` and `hooks`.',
  });

const pushSchema = strictObject({
  ...deliveryFields,
  /**
   * The remote branch to push to. A launch of a pull request cannot choose one.
   * @default the launch's own branch
   */
  branch: branchName().optional(),
  /**
   * The commit message.
   * @default `title`, else 'Add the work of ID'
   */
  message: text.optional(),
  /**
   * A shell command that must succeed first. It runs in a temporary checkout of what is about to be pushed.
   * @default none
   */
  verify: text.optional(),
  /**
   * Also finds the branch's open pull request, or opens one against the base. For a contribution, it only finds one.
   * @default false
   */
  openPr: z.boolean().optional(),
  /**
   * The title of a new pull request. Needs `openPr`.
   * @default the first line of the commit message
   */
  title: z.string().max(256).optional(),
  /**
   * The description of a new pull request. Needs `openPr`.
   * @default none
   */
  body: text.optional(),
  /**
   * Whether a new pull request is a draft. Needs `openPr`.
   * @default false
   */
  draft: z.boolean().optional(),
}).refine(({ openPr, title, body, draft }) => openPr === true || ((title ?? body) === undefined && !draft), {
  path: ['openPr'],
  error: 'is needed for a title, a body or a draft: add --open-pr.',
});

const publishSchema = strictObject({ allow: deliveryFields.allow });

const removeSchema = strictObject({
  /**
   * Removes the launch even if it has work that was not applied or pushed, or if its cleanup script fails. Also deletes
   * a worktree's branch.
   * @default false
   */
  force: z.boolean().optional(),
  /**
   * Stops the launch first if it is running.
   * @default false
   */
  stop: z.boolean().optional(),
});

const gcSchema = strictObject({
  /**
   * Removes only launches that ended at least this long ago, and spares that have been unused for this long.
   * @default '7d'
   */
  olderThan: durationSchema.optional(),
  /**
   * Reports what would be removed, and removes nothing.
   * @default false
   */
  dryRun: z.boolean().optional(),
  /**
   * Also deletes the snapshots of removed launches that are older than `olderThan`, and removes launches whose work
   * exists only in a snapshot.
   * @default false
   */
  snapshots: z.boolean().optional(),
});

/** What the `remove` workflow takes. When `gc` starts it, `gc` holds that workflow's options. */
const removalSchema = strictObject({ force: z.boolean().optional(), gc: gcSchema.optional() });

const warmSchema = strictObject({
  /**
   * How many spare workspaces each host should have ready, from 1 to 100.
   * @default `spares.count` in each host's configuration
   */
  count: z.int().min(1).max(100).optional(),
});

/** The response header in which the gateway sends a diff's warnings, as URL-encoded JSON. */
export const WARNINGS_HEADER = 'slipway-warnings';

/** The options of `warm`, which makes spare workspaces. */
export type WarmOptions = z.infer<typeof warmSchema>;
/** The options of `apply`, which merges a launch's work into a checkout on the worker's host. */
export type ApplyOptions = z.infer<typeof applySchema>;
/** The options of `push`, which commits a launch's work and pushes it to the launch's branch. */
export type PushOptions = z.infer<typeof pushSchema>;
/** The options of `publish`, which tries again to publish what a launch's request asks for. */
export type PublishOptions = z.infer<typeof publishSchema>;
/** The options of `rm`, which removes a launch's workspace, record and log. */
export type RemoveOptions = z.infer<typeof removeSchema>;
/** The options of `gc`, which removes old launches on every host. */
export type GcOptions = z.infer<typeof gcSchema>;

export const parseApplyOptions = (input: unknown) => parse(applySchema, input, toInvalidRequest);
export const parsePushOptions = (input: unknown) => parse(pushSchema, input, toInvalidRequest);
export const parsePublishOptions = (input: unknown) => parse(publishSchema, input, toInvalidRequest);
export const parseRemoveOptions = (input: unknown) => parse(removeSchema, input, toInvalidRequest);
export const parseRemoval = (input: unknown) => parse(removalSchema, input, toInvalidRequest);
export const parseWarmOptions = (input: unknown) => parse(warmSchema, input, toInvalidRequest);
export const parseGcOptions = (input: unknown) => parse(gcSchema, input, toInvalidRequest);

/** The result of `apply`. */
export interface Applied {
  /** The launch's id. */
  id: string;
  /** The path of the checkout that the work was applied to. */
  into: string;
  /** The branch that received the commit. Absent with `uncommitted`. */
  branch?: string;
  /** The new commit. Absent with `uncommitted`, and if there was nothing left to apply. */
  commit?: string;
  /** The first files that were changed, up to 200. */
  files: Snapshot['files'];
  /** The total number of files that were changed. */
  fileCount: number;
  /** Problems that did not stop the apply. */
  warnings: string[];
}

/** The result of `push`. */
export interface Pushed {
  /** The launch's id. */
  id: string;
  /** The URL or path of the repository that was pushed to. */
  remote: string;
  /** The remote branch that was pushed to. */
  branch: string;
  /** The new commit. Absent if there was nothing left to push. */
  commit?: string;
  /** The first files that were changed, up to 200. */
  files: Snapshot['files'];
  /** The total number of files that were changed. */
  fileCount: number;
  /** The branch's pull request. Present only with `openPr`. */
  pullRequest?: {
    /** The pull request's number. */
    number: number;
    /** The pull request's web page. */
    url: string;
    /** True if this push opened the pull request. */
    isNew: boolean;
  };
  /** Problems that did not stop the push. */
  warnings: string[];
}

/** The result of `publish`. */
export interface PublishOutcome {
  /** The launch's id. */
  id: string;
  /** All that the launch's last run has published, including what it had before. */
  published: Published;
  /** Problems that did not stop the publishing. */
  warnings: string[];
}

/** The result of `snapshot`. */
export interface SnapshotTaken {
  /** The launch's id. */
  id: string;
  /** The new snapshot, which `diff`, `apply` and `push` use from now on. */
  snapshot: Snapshot;
  /** Whether its files differ from those of the snapshot before it. */
  hasChanged: boolean;
  /** What `apply` and `push` would refuse, and what the snapshot lacks. */
  warnings: string[];
}

/** The result of `rm`. */
export interface Removed {
  /** The launch's id. */
  id: string;
  /** False if the host had no record of the launch. The id can be used again either way. */
  removed: boolean;
  /** True if a worktree's branch was kept, because no other ref contains its commits. */
  branchKept: boolean;
  /** The workspace's local branch, if it had one. */
  branch?: string;
  /** The launch's last snapshot, which is kept. Absent if there was none. */
  snapshot?: Pick<Snapshot, 'commit' | 'ref' | 'repo'>;
  /** Problems that did not stop the removal. */
  warnings: string[];
}

/** The result of `gc`, for all hosts together. */
export interface Collected {
  /** If true, nothing was removed, and the lists say what would have been. */
  dryRun: boolean;
  /** The ids of the launches that were removed. */
  removed: string[];
  /** What was not removed, with the reasons. */
  kept: {
    /** The launch's id, `executors.NAME` for a profile, `snapshots/NAME` for a store, `host NAME`, or `storage`. */
    id: string;
    /** Why it was kept. */
    reason: string;
  }[];
  /** The containers and remote folders that were removed because no launch uses them any more. */
  leftovers: {
    /** The id of the launch that the container or folder was made for. */
    id: string;
    /** The name of the executor's profile. */
    executor: string;
  }[];
  /** The ids of the unused spare workspaces that were removed. */
  spares: string[];
  /** The refs of the snapshots that were deleted. */
  snapshots: string[];
  /** True if a list reached its limit. Run `gc` again to continue. */
  hasMore: boolean;
}

/** The result of `warm` on one host. */
export interface Warmed {
  /** The host's name. */
  host: string;
  /** How many spare workspaces the host now has for the request. */
  ready: number;
  /** How many of them this call made. */
  made: number;
  /** Why the host could not make all of them. Absent on success. */
  failure?: Failure;
}
