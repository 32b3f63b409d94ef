import { z } from 'zod';
import { snapshotSchema } from '../../contract/result.ts';

const gitlinkSchema = z.object({ path: z.string(), commit: z.string() });

/**
 * Where an object holds a secret. The secret is read from there when it is needed, so a worker that never saw a token
 * can still refuse to deliver it, and the record holds nothing of it.
 */
const secretLocationSchema = z.object({
  /** A git object's id. For an LFS file, that is its pointer's. */
  object: z.string(),
  /** Counted in the object's content without its white space. */
  start: z.int(),
  length: z.int(),
});

/**
 * What delivery needs to know beside a snapshot's tree, and what the host can learn only when it takes the snapshot.
 */
const workSchema = z.object({
  /** The workspace's HEAD, followed by the commits of an unfinished merge. The launch's history repository has them. */
  heads: z.array(z.string()),
  /** The commits that HEAD's reflog shows as created in the workspace. They are never upstream, even once pushed. */
  ownCommits: z.array(z.string()),
  /** The newest upstream commits that `heads` contain. Absent if origin could not be asked. */
  upstream: z.array(z.string()).optional(),
  /** Paths, as bytes, that the workspace's index has had as unmerged. */
  unmerged: z.array(z.string()),
  /** Whether a rebase stopped with commits left to apply. */
  isRebasing: z.boolean(),
  /** The paths, as bytes, that the tree or a commit changes, and that are under a filter other than LFS. */
  filtered: z.array(z.string()),
  /** The moved submodules that the tree has, because the host found each commit at that submodule's remote. */
  submodules: z.array(gitlinkSchema),
  secretLocations: z.array(secretLocationSchema),
});

/** What an apply or a push delivered, where that is more than the snapshot's tree says. */
const deliverySchema = z.object({
  /** The snapshot's tree without what was left out on purpose. */
  tree: z.string(),
  upstream: z.array(z.string()),
  heads: z.array(z.string()),
  /** The commits that Slipway created for it. */
  created: z.array(z.string()).optional(),
});

export const snapshotRecordSchema = snapshotSchema.extend({
  tree: z.string(),
  /** The commit at the workspace's HEAD when the snapshot was taken. */
  tip: z.string().optional(),
  /** The latest commit of origin's branch that the agent had pushed or pulled. */
  published: z.string().optional(),
  /** Absent in a snapshot of format 1. */
  work: workSchema.optional(),
  /** Present if it was taken while the agent of this run was working. */
  checkpoint: z.object({ runId: z.string(), takenAt: z.number() }).optional(),
});

export const checkpointSchema = z.object({
  /** Counts from 0 in each run. */
  number: z.int(),
  snapshot: snapshotRecordSchema,
  /** The commit of the launch's snapshot at that time. A later snapshot makes the checkpoint out of date. */
  follows: z.string().optional(),
});

export const appliedSchema = z.object({
  tree: z.string(),
  into: z.string(),
  /** Absent if the snapshot was applied to the working tree, without a commit. */
  commit: z.string().optional(),
  delivery: deliverySchema.optional(),
});

export const pushedSchema = z.object({
  tree: z.string(),
  /** The tip of the remote branch after the push. */
  commit: z.string(),
  /** Absent for the launch's own branch. */
  branch: z.string().optional(),
  delivery: deliverySchema.optional(),
});

/** The workspace's trees before and after a run's scripts. */
export const setupTreesSchema = z.object({ before: z.string(), after: z.string().optional() });

/** What a launch with `from` takes over from its source. */
export const inheritedWorkSchema = z.object({
  snapshot: snapshotRecordSchema,
  /** What the source's setups changed, oldest first. */
  setups: z.array(setupTreesSchema),
  /** The source's output files, which are no more the agent's work than this launch's own. */
  outputs: z.array(z.string()),
  applied: z.array(appliedSchema),
  pushed: z.array(pushedSchema),
});

export type CheckpointRecord = z.infer<typeof checkpointSchema>;
export type InheritedWork = z.infer<typeof inheritedWorkSchema>;
export type PushRecord = z.infer<typeof pushedSchema>;
export type SetupTrees = z.infer<typeof setupTreesSchema>;
export type WorkRecord = z.infer<typeof workSchema>;
export type SecretLocation = z.infer<typeof secretLocationSchema>;
export type DeliveryRecord = z.infer<typeof deliverySchema>;
