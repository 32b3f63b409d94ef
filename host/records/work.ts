import { z } from 'zod';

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
export const workSchema = z.object({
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
export const deliverySchema = z.object({
  /** The snapshot's tree without what was left out on purpose. */
  tree: z.string(),
  upstream: z.array(z.string()),
  heads: z.array(z.string()),
  /** The commits that Slipway created for it. */
  created: z.array(z.string()).optional(),
});

export type WorkRecord = z.infer<typeof workSchema>;
export type SecretLocation = z.infer<typeof secretLocationSchema>;
export type DeliveryRecord = z.infer<typeof deliverySchema>;
