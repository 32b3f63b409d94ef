import * as z from 'zod';
import { branchName, LIMITS, pathInWorkspace, text } from './fields.ts';
import { object, strictObject } from './object-schemas.ts';

/** The value of `publish.review` that stands for the agent's last message. */
export const REVIEW_FROM_MESSAGE = 'message';

const oneLine = (max: number) =>
  z
    .string()
    .min(1)
    .max(max)
    .regex(/^\P{Cc}*$/u, 'holds a control character.');

const pullRequestSchema = strictObject({
  /**
   * The title of a new pull request.
   * @default the first line of the commit message
   */
  title: oneLine(240).optional(),
  /**
   * The description of a new pull request. It is published as it is.
   * @default the check's outcome and the agent's last message
   */
  body: text.optional(),
  /**
   * Whether a new pull request is a draft.
   * @default false
   */
  draft: z.boolean().optional(),
  /**
   * Up to 20 labels for a new pull request.
   * @default []
   */
  labels: z
    .array(oneLine(50).regex(/^[^,]*$/, 'holds a comma.'))
    .max(20)
    .optional(),
});

export const publishSchema = strictObject({
  /**
   * The branch to push the agent's changes to, or `true` for the launch's own.
   * @default the launch's own branch with `pullRequest`, and otherwise nothing is pushed
   */
  branch: z
    .union([z.literal(true), branchName()], { error: ({ errors }) => errors[1]?.[0]?.message })
    .optional()
    .describe("The branch to push to, or true for the launch's own."),
  /**
   * The commit message.
   * @default the pull request's `title`, else 'Add the work of ID'
   */
  message: text.optional().describe('The commit message.'),
  /**
   * Pushes the work, and opens a pull request against the base, unless the branch has an open one.
   * @default none
   */
  pullRequest: pullRequestSchema.optional().describe('Opens a pull request, or finds the open one.'),
  /**
   * Posts a review on the launch's pull request: `message` for the agent's last message, or the path of a JSON file that
   * the agent must write, with `{ body, comments: [{ path, line, body }] }`.
   * @default none
   */
  review: pathInWorkspace.optional().describe("`message` for the agent's last message, or the path of a review file."),
  /**
   * The name of a commit status, which is pending while the launch runs, and then has its outcome.
   * @default none
   */
  status: oneLine(LIMITS.name).optional().describe('The name of a commit status to set.'),
});

export const reviewSchema = object({
  /** The review's summary, in Markdown. */
  body: z.string().describe("The review's summary, in Markdown."),
  /** Remarks on single lines. One on a line outside the pull request's diff goes into the summary. */
  comments: z
    .array(
      object({
        /** The file's path, from the root of the repository. */
        path: z.string().min(1).max(1000).describe("The file's path, from the root of the repository."),
        /** The line's number in the pull request's version of the file. */
        line: z.int().min(1).describe("The line's number in the pull request's version of the file."),
        /** The remark, in Markdown. */
        body: z.string().min(1).describe('The remark, in Markdown.'),
      }),
    )
    .optional(),
});

export const publishedSchema = object({
  /** The remote branch that has the work. Absent if nothing was pushed. */
  branch: z.string().optional(),
  /** The commit that the branch was at afterwards. */
  commit: z.string().optional(),
  /** True if the agent changed nothing, so that nothing was pushed. */
  unchanged: z.boolean().optional().describe('True if the agent changed nothing, so that nothing was pushed.'),
  /** The branch's pull request. */
  pullRequest: object({
    /** The pull request's number. */
    number: z.int(),
    /** The pull request's web page. */
    url: z.string(),
  }).optional(),
  /** The review that was posted. */
  review: object({
    /** The forge's id of the review. On GitLab, that of the note with its summary. */
    id: z.int(),
    /** The review's web page. */
    url: z.string(),
  }).optional(),
});

/** What a launch publishes once its work has passed its check. */
export type PublishRequest = z.infer<typeof publishSchema>;
/** The content of the file that `publish.review` names. */
export type Review = z.infer<typeof reviewSchema>;
/** What a launch has published. */
export type Published = z.infer<typeof publishedSchema>;

/** The path of the review file that the agent must write, if there is one. */
export function reviewFileOf({ publish }: { publish?: PublishRequest }): string | undefined {
  return publish?.review === REVIEW_FROM_MESSAGE ? undefined : publish?.review;
}
