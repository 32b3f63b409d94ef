import * as z from 'zod';
import { invalidRequest } from './failure.ts';
import { branchName, commitId, dictionary, idSchema, LIMITS, repository, tagName } from './fields.ts';
import { strictObject } from './object-schemas.ts';

const companionSchema = strictObject({
  /** A git URL, or an absolute path on the worker's host. Required unless `from` is given. */
  repo: repository.optional(),
  /**
   * The branch to check out.
   * @default the remote's HEAD
   */
  branch: branchName().optional(),
  /** The tag to check out. */
  tag: tagName.optional(),
  /** The commit to check out. It must be in the history of `branch`, or without one, of any branch or tag. */
  commit: commitId.optional(),
  /** The id of a launch whose verified head and last snapshot are checked out. */
  from: idSchema.optional(),
});

const companionName = z
  .string()
  .max(100)
  .regex(/^[A-Za-z\d][\w.-]*$/, 'must be letters, digits, ".", "_" and "-", and start with a letter or digit.');

export const companionsSchema = dictionary(companionName, companionSchema, LIMITS.companions);

/** Another repository that a launch may read. */
export type Companion = z.infer<typeof companionSchema>;

/** Throws `INVALID_REQUEST` if a companion's fields do not fit together. */
export function checkCompanions(companions: Record<string, Companion> = {}): void {
  const folders = new Set<string>();
  for (const [name, { repo, branch, tag, commit, from }] of Object.entries(companions)) {
    const field = `companions.${name}`;
    if (folders.has(name.toLowerCase()))
      throw invalidRequest(field, 'differs from another name only in case, so the two could share a folder.');
    folders.add(name.toLowerCase());
    if ((repo ?? from) === undefined) throw invalidRequest(`${field}.repo`, 'is required, unless `from` is given.');
    if ([branch ?? commit, tag, from].filter((selection) => selection !== undefined).length > 1)
      throw invalidRequest(field, 'selects more than one commit.', 'Give one of branch, tag, commit and from.');
  }
}
