import { z } from 'zod';
import { parse } from './parse.ts';
import { refuse } from './parse-request.ts';
import { branchName, durationSchema, text } from './request.ts';
import type { Failure, Snapshot } from './result.ts';

const path = text.regex(/^\//, "must be an absolute path on the worker's host.");

const applySchema = z
  .strictObject({
    /** The checkout to apply to. Default: the launch's `repo` where that is a checkout, else `current`. */
    into: path.optional(),
    /** The checkout that the caller is in. The SDK fills it in. */
    current: path.optional(),
    /** The branch that gets the commit. Default: the checkout's current one. */
    onto: branchName().optional(),
    /** Default: one that names the launch. */
    message: text.optional(),
    /** A shell command that must pass first, in a temporary checkout of what is about to be applied. */
    verify: text.optional(),
    /** Merge into the working files, and make no commit. */
    uncommitted: z.boolean().optional(),
  })
  .refine(({ uncommitted, onto, message }) => !uncommitted || (onto ?? message) === undefined, {
    path: ['uncommitted'],
    error: 'makes no commit, so it takes neither `onto` nor `message`.',
  });

const pushSchema = z
  .strictObject({
    /** Default: `title`, or one that names the launch. */
    message: text.optional(),
    /** A shell command that must pass first, in a temporary checkout of what is about to be pushed. */
    verify: text.optional(),
    /** Also find the branch's open GitHub pull request, or open one. */
    openPr: z.boolean().optional(),
    /** For a new pull request. Default: the message's first line. */
    title: z.string().max(256).optional(),
    body: text.optional(),
  })
  .refine(({ openPr, title, body }) => openPr === true || (title ?? body) === undefined, {
    path: ['openPr'],
    error: 'is needed for a title or a body: add --open-pr.',
  });

const removeSchema = z.strictObject({
  /** Discard work that was not applied, a worktree's branch, and whatever a failing cleanup script would keep. */
  force: z.boolean().optional(),
});

const gcSchema = z.strictObject({
  /** Only launches that ended at least this long ago. Default: 7d. */
  olderThan: durationSchema.optional(),
  /** Say what would be removed, and remove nothing. */
  dryRun: z.boolean().optional(),
  /** Also drop the old snapshots of launches that have been removed. */
  snapshots: z.boolean().optional(),
});

const warmSchema = z.strictObject({
  /** How many spares are to be waiting on each host. Default: `spares.count` in its configuration. */
  count: z.int().min(1).max(100).optional(),
});

export type WarmOptions = z.infer<typeof warmSchema>;
export type ApplyOptions = z.infer<typeof applySchema>;
export type PushOptions = z.infer<typeof pushSchema>;
export type RemoveOptions = z.infer<typeof removeSchema>;
export type GcOptions = z.infer<typeof gcSchema>;

export const parseApplyOptions = (input: unknown) => parse(applySchema, input, refuse);
export const parsePushOptions = (input: unknown) => parse(pushSchema, input, refuse);
export const parseRemoveOptions = (input: unknown) => parse(removeSchema, input, refuse);
export const parseWarmOptions = (input: unknown) => parse(warmSchema, input, refuse);
export const parseGcOptions = (input: unknown) => parse(gcSchema, input, refuse);

export interface Applied {
  id: string;
  into: string;
  /** Absent with `uncommitted`. */
  branch?: string;
  /** Absent with `uncommitted`, and where there was nothing left to apply. */
  commit?: string;
  files: Snapshot['files'];
  fileCount: number;
  warnings: string[];
}

export interface Pushed {
  id: string;
  remote: string;
  branch: string;
  /** Absent where there was nothing left to push. */
  commit?: string;
  files: Snapshot['files'];
  fileCount: number;
  /** With `openPr`. */
  pullRequest?: { number: number; url: string; isNew: boolean };
  warnings: string[];
}

export interface Removed {
  id: string;
  /** False where the host had no record of the launch. Its id is free either way. */
  removed: boolean;
  /** Whether a worktree's branch stays, because nothing else reaches its commits. */
  branchKept: boolean;
  branch?: string;
  /** Its last snapshot, which stays. */
  snapshot?: Pick<Snapshot, 'commit' | 'ref' | 'repo'>;
  warnings: string[];
}

export interface Collected {
  dryRun: boolean;
  /** The ids of the launches that were removed. */
  removed: string[];
  kept: { id: string; reason: string }[];
  /** The containers and remote folders that were removed, because no launch had a use for them any more. */
  leftovers: { id: string; executor: string }[];
  /** The ids of the spare workspaces that were removed, because no launch had taken them. */
  spares: string[];
  /** The refs of the snapshots that were dropped. */
  snapshots: string[];
  /** Whether a list was cut short. Another gc goes on from there. */
  hasMore: boolean;
}

/** One host's spare workspaces for a request. */
export interface Warmed {
  host: string;
  ready: number;
  made: number;
  failure?: Failure;
}
